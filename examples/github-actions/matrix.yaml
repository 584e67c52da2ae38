# A matrix for nightly.yml, with one pinned stack and the newest releases.
version: 1
name: Nightly
# Open the site with what to install, and give each package a page. A library's own site leaves this out.
catalog: true

include:
  - { cuda: 12.9, cudnn: 9.12 }
  - { cuda: [12, 13], cudnn: latest }
  - { framework: torch last 3, cuda: as-installed }

history: 90d
