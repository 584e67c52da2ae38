//! Offers a command that installs a release of the examined framework which searches for libraries
//! differently, or a dependency that it does not declare. Unlike fixes that use local files, these are not tried out first.

use super::commands::pip_install;
use super::context::FixContext;
use crate::catalog;
use crate::doctor::diagnosis::{Fix, Problem};
use crate::model::{Cause, Framework, FrameworkBuild, Platform, Search, Version};
use crate::util::shell::quote;

/// Returns the fix, if the subject is a framework and an installation would solve the problem.
pub fn fix(context: &FixContext, problem: &Problem) -> Option<Fix> {
    match problem.cause {
        Cause::LibraryShadowed => build_that_asks_the_loader(context, problem),
        Cause::ImportFailed => undeclared_needs(context),
        _ => None,
    }
}

/// Offers a build that leaves the search to the dynamic loader, if the installed one found the
/// wrong copy in a folder that it searches by itself first.
fn build_that_asks_the_loader(context: &FixContext, problem: &Problem) -> Option<Fix> {
    let installed = context.subject.installed()?;
    let winner = context.winner(problem.libraries.first()?)?;
    if !installed.tries_before_loader(&winner.opened) {
        return None;
    }
    let major = context.subject.facts.cuda_built.as_ref()?.major();
    move_to_build(context, "which asks the loader first", |build| {
        build.cuda.major() == major && asks_loader_first(installed.framework, build)
    })
}

fn undeclared_needs(context: &FixContext) -> Option<Fix> {
    let installed = context.subject.installed()?;
    let framework = installed.framework;
    let requirements: Vec<String> = framework
        .undeclared_needs(&installed.release()?)
        .filter(|need| !need.for_workloads)
        .map(|need| quote(&need.requirement))
        .collect();
    if requirements.is_empty() {
        return None;
    }
    Some(Fix::as_user(
        format!(
            "Install what {} needs and does not declare.",
            framework.title
        ),
        pip_install(context.python, &requirements.join(" ")),
    ))
}

/// Offers the newest public build that `is_wanted` accepts. `reason` ends the fix's description.
fn move_to_build(
    context: &FixContext,
    reason: &str,
    is_wanted: impl Fn(&FrameworkBuild) -> bool,
) -> Option<Fix> {
    let framework = context.subject.framework()?;
    let python = Version::leading(&context.python?.version)?;
    let build = newest_public_build(framework, &python, is_wanted)?;
    Some(Fix::as_user(
        format!(
            "Move to {} {} for CUDA {}, {reason}.",
            framework.title, build.series, build.cuda
        ),
        pip_install(context.python, &quote(requirement(framework, build))),
    ))
}

fn newest_public_build<'a>(
    framework: &'a Framework,
    python: &Version,
    is_wanted: impl Fn(&FrameworkBuild) -> bool,
) -> Option<&'a FrameworkBuild> {
    // For Windows, the public index has PyTorch only without CUDA.
    if Platform::HOST.is_windows() && framework.on_torch_index {
        return None;
    }
    let python = python.truncated(2);
    catalog::all_builds(framework)
        .filter(|build| build.public && is_wanted(build))
        .filter(|build| {
            build
                .newest_python
                .as_ref()
                .is_none_or(|newest| python <= *newest)
        })
        .max_by_key(|build| (&build.series, &build.cuda))
}

fn asks_loader_first(framework: &Framework, build: &FrameworkBuild) -> bool {
    framework
        .cudnn_search(&build.series)
        .is_some_and(Search::asks_loader_first)
}

/// Returns what to give pip for a build, such as `paddlepaddle-gpu==2.4.*`.
fn requirement(framework: &Framework, build: &FrameworkBuild) -> String {
    let major = build.cuda.major().to_string();
    let package = framework.package.replace("{cuda.major}", &major);
    format!("{package}=={}.*", build.series)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn the_offered_release_has_a_public_wheel_for_this_python() {
        let paddle = catalog::framework("paddle").unwrap();
        let wanted =
            |build: &FrameworkBuild| build.cuda.major() == 10 && asks_loader_first(paddle, build);
        let offer = |python| {
            newest_public_build(paddle, &v(python), wanted).map(|build| requirement(paddle, build))
        };
        assert_eq!(offer("3.8.20").as_deref(), Some("paddlepaddle-gpu==2.4.*"));
        assert_eq!(offer("3.12.1"), None);
    }
}
