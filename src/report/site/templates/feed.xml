<?xml version="1.0" encoding="utf-8"?>
{#- The Atom feed of the releases that drop a card or need a newer driver. Its links are relative to the feed's own address. #}
<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="{% if zh %}zh-Hans{% else %}en{% endif %}">
  <title>{{ name }}: [[Releases that drop a GPU or need a newer driver]]</title>
  <id>urn:knowngood:releases:{% if zh %}zh{% else %}en{% endif %}</id>
  <updated>{% if catalog.releases %}{{ catalog.releases.0.date }}T00:00:00Z{% else %}{{ time }}{% endif %}</updated>
  <author><name>{{ name }}</name></author>
  <generator>knowngood</generator>
  <link href="index{{ extension }}#changes"/>
{%- for release in catalog.releases %}
  <entry>
    <title>{{ release.package }} {{ release.version }}</title>
    <id>urn:knowngood:release:{{ release.package }}:{{ release.version }}</id>
    <updated>{{ release.date }}T00:00:00Z</updated>
    <link href="packages/{{ release.package }}{{ extension }}"/>
    <summary>{% filter trim %}{% include "release.html" %}{% endfilter %}</summary>
  </entry>
{%- endfor %}
</feed>
