//! Names the cure of a failure that a known cap explains. A cap is a bound such as `numpy<2`, which
//! an old release of a framework needs and does not declare.

use crate::model::{Axis, Cause, CellResult, Framework, Version};
use crate::util::text;

/// Puts the pins first in the fix of each finding about the framework's own checks, if the cell has
/// a package above one of the framework's caps.
pub fn name_exceeded_caps(framework: &Framework, result: &mut CellResult) {
    let resolved = result.resolved.get(Axis::Framework.key());
    let Some(release) = resolved.and_then(|it| Version::leading(it.split_once(' ')?.1)) else {
        return;
    };
    let mut pins = Vec::new();
    let mut culprits = Vec::new();
    for need in framework.undeclared_needs(&release) {
        let mut packages = result.packages.iter();
        if let Some(package) = packages.find(|it| need.is_exceeded_by(&it.name, &it.version)) {
            pins.push(text::shell_word(&need.requirement));
            culprits.push(format!("{} {}", package.name, package.version));
        }
    }
    for finding in &mut result.findings {
        let mut checks = finding.checks.iter();
        if !pins.is_empty()
            && matches!(
                finding.cause,
                Cause::ImportFailed | Cause::WrongResult | Cause::Undetermined
            )
            && checks.all(|check| check.starts_with(&framework.name))
        {
            finding.fix = format!(
                "Install it with {}. {} {release} is known not to work with {}.",
                pins.join(" "),
                framework.title,
                culprits.join(" or ")
            );
        }
    }
}
