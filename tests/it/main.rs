//! The integration tests. They run the real binary, and are one program so that they are compiled once.
//!
//! - knowngood's sentences are checked by snapshots. CONTRIBUTING.md says how to update them.
//! - A test that needs more than Rust and a C compiler is `#[ignore]`d, and `.ci/run` runs it.
//! - An ignored test whose name starts with `slow_` is left to `.ci/full`.

mod aarch64;
mod action;
mod apptainer;
mod architecture;
mod bisect;
mod catalog;
mod commands;
mod components;
mod docker;
mod doctor;
mod doctor_packages;
mod doctor_real_libraries;
mod examples;
mod existing_environments;
mod explain;
mod frameworks;
mod headers;
mod init;
mod inspect;
mod kubernetes;
mod layers;
mod limits;
mod load_checks;
mod loader_order;
mod lookup;
mod lookup_install;
mod lookup_project;
mod machine_faults;
mod merge;
mod nightly;
mod nightly_exit_codes;
mod nightly_random;
mod overwriting;
mod package_axes;
mod plan;
mod podman;
mod real_libraries;
mod report;
mod report_formats;
mod run;
mod run_gpu;
mod run_here;
mod run_killed;
mod runners;
mod runtimes;
mod scheduling;
mod schemas;
mod secrets;
mod site;
mod site_catalog;
mod slurm;
mod stored_formats;
mod support;
mod terminal;
mod user_projects;
mod user_sources;
mod user_suites;
mod user_wheels;
mod verdicts;
mod wine;
mod wine_doctor;
mod workloads;
