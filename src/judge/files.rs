//! What the mapped files show by themselves: a mixed cuDNN, or another copy than was asked for.

use super::Observed;
use crate::model::{Cause, CheckKind, CheckReport, Finding, LibraryName, MappedFile, Stock, cudnn_parts};

pub const MIXED_CUDNN_FIX: &str = "Remove every libcudnn* file from those folders and install one cuDNN release whole. Keep other copies off LD_LIBRARY_PATH.";

pub fn findings(observed: &Observed, report: &CheckReport) -> Vec<Finding> {
    let stock = observed.stock;
    let finding = |cause, summary, evidence, fix: &str| Finding {
        cause,
        summary,
        checks: vec![report.name.clone()],
        evidence,
        fix: fix.to_owned(),
    };
    let mut findings = Vec::new();
    let mixed = mixed_pairs(stock, report);
    for (front, part) in &mixed {
        let summary = format!(
            "cuDNN is mixed: {} is from another release than {}.",
            label(stock, part, file_name(part)),
            label(stock, front, file_name(front))
        );
        let evidence = [part, front].map(|file| format!("loaded {}", label(stock, file, &file.path))).into();
        findings.push(finding(Cause::CudnnSublibraryMismatch, summary, evidence, MIXED_CUDNN_FIX));
    }
    for file in report
        .mapped
        .iter()
        .filter(|file| is_asked(stock, file) == Some(false) && (mixed.is_empty() || !file.is_cudnn()))
    {
        let Some(asked) = stock.asked(&file.key).next() else { continue };
        let release = asked.release.as_ref().map(|release| format!(" ({release})")).unwrap_or_default();
        let loaded = label(stock, file, &file.path);
        let summary = format!(
            "{loaded} was loaded instead of the cell's {}{release}.",
            asked.path.rsplit('/').next().unwrap_or_default()
        );
        let evidence = vec![format!("loaded {loaded}"), format!("asked for {}{release}", asked.path)];
        let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let fix = format!(
            "Remove the copy in {folder}, or have the program search the wanted copy's folder before that one."
        );
        findings.push(finding(Cause::LibraryShadowed, summary, evidence, &fix));
    }
    findings
}

/// By content. `None` if the cell asked for no such library.
pub fn is_asked(stock: &Stock, file: &MappedFile) -> Option<bool> {
    stock.asked(&file.key).next().map(|_| stock.asked_copy(file).is_some())
}

pub fn file_name(file: &MappedFile) -> &str {
    file.path.rsplit('/').next().unwrap_or(&file.path)
}

/// `name`, with the file's release where it is known and the name does not say it.
pub fn label(stock: &Stock, file: &MappedFile, name: &str) -> String {
    match stock.release_of(file).filter(|release| !name.ends_with(&release.to_string())) {
        Some(release) => format!("{name} ({release})"),
        None => name.to_owned(),
    }
}

/// Each part that does not belong with the front library, or with the first part where no front is mapped.
fn mixed_pairs<'a>(stock: &Stock, report: &'a CheckReport) -> Vec<(&'a MappedFile, &'a MappedFile)> {
    let major = |file: &MappedFile| Some(LibraryName::of(&file.path)?.suffix?.major());
    let cudnn: Vec<&MappedFile> = report.mapped.iter().filter(|file| file.is_cudnn()).collect();
    let pair = |part: &&'a MappedFile| {
        // Two majors in one process are two libraries, not a mix.
        let kin =
            || cudnn.iter().copied().filter(|file| major(file).zip(major(part)).is_none_or(|(a, b)| a == b));
        let front = kin().find(|file| file.key == "cudnn").or(kin().next())?;
        let differs = match (stock.release_of(front), stock.release_of(part)) {
            (Some(a), Some(b)) => !a.truncated(3).agrees_with(b),
            _ => is_asked(stock, front).zip(is_asked(stock, part)).is_some_and(|(a, b)| a != b),
        };
        // The probe opens every part of the asked release, also one that a shadowing release never had.
        let is_in_every_release = major(part)
            .is_some_and(|major| cudnn_parts(major).contains(&part.key.trim_start_matches("cudnn_")));
        let is_the_probes_doing =
            report.kind == CheckKind::Load && is_asked(stock, front) == Some(false) && !is_in_every_release;
        (differs && part.key != "cudnn" && !is_the_probes_doing).then_some((front, *part))
    };
    cudnn.iter().filter_map(pair).collect()
}
