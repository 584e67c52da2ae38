//! Predicts from the vendor tables whether a cell (one combination of CUDA, cuDNN, driver, GPU and
//! framework) will work. A prediction is shown beside the verdict of a real run, and never replaces
//! it.
//!
//! Each table gives an opinion on one pair, such as CUDA and driver, and the most pessimistic
//! opinion decides.

use super::builds::{BuildChoice, choose_build};
use super::cards::capability;
use super::support::is_below;
use super::tables::{CUDA_DRIVER, CUDNN, CudnnSupport, UNCONFIRMED, arch_row};
use super::wheel_build::{Basis, WheelBuild};
use super::wheels::built_in_build;
use crate::model::{
    Axis, Cause, Cell, Component, Coordinates, Coverage, Framework, FrameworkRequest, Outlook,
    Platform, Prediction, Support, Target, Version, VersionRequest,
};

/// The source of an opinion that was read from the binaries. Such an opinion is always shown.
const OWN_CODE: &str = "the GPU code in the build's own files";

const CATALOG: &str = "the catalog of wheels";

/// What one table says about one pair, such as CUDA and driver.
struct Opinion {
    outlook: Outlook,
    cause: Option<Cause>,
    why: String,
    source: Option<&'static str>,
}

impl Opinion {
    fn unknown(why: String) -> Self {
        Self {
            outlook: Outlook::Unknown,
            cause: None,
            why,
            source: None,
        }
    }

    /// Creates the opinion that the pair fails with `cause`, or is supported if there is none. If
    /// the row is unconfirmed, the outlook is unknown instead.
    fn new(cause: Option<Cause>, why: String, source: &'static str) -> Self {
        if source == UNCONFIRMED {
            return Self::unknown(format!("Unconfirmed: {why}"));
        }
        let outlook = if cause.is_some() {
            Outlook::Fails
        } else {
            Outlook::Supported
        };
        Self {
            outlook,
            cause,
            why,
            source: Some(source),
        }
    }
}

/// The versions of a cell that the tables speak of. `gpu` is a compute capability.
struct Stack {
    cuda: Option<Version>,
    cudnn: Option<Version>,
    driver: Option<Version>,
    gpu: Option<Version>,
    platform: Platform,
}

impl Stack {
    fn new(cell: &Cell, resolved: &Coordinates) -> Self {
        let value = |axis: Axis| {
            resolved
                .get(axis.key())
                .map(String::as_str)
                .or(cell.text(axis))
        };
        let version = |axis| value(axis)?.parse().ok();
        Self {
            cuda: version(Axis::Cuda),
            cudnn: version(Axis::CUDNN),
            driver: version(Axis::Driver),
            gpu: value(Axis::Gpu).and_then(capability),
            platform: cell.platform(),
        }
    }
}

/// Predicts a cell's outcome. The exact versions in `resolved` take the place of those that the
/// matrix wrote. Returns `None` if no table speaks of the cell.
pub fn predict(cell: &Cell, resolved: &Coordinates) -> Option<Prediction> {
    predict_with_code(cell, resolved, None)
}

/// Like [`predict`], and also takes into account how the binaries under test cover the cell's GPU.
pub fn predict_with_code(
    cell: &Cell,
    resolved: &Coordinates,
    code: Option<&Coverage>,
) -> Option<Prediction> {
    let stack = Stack::new(cell, resolved);
    let mut opinions = Vec::new();
    for (axis, version) in [
        (Axis::Cuda, &stack.cuda),
        (Axis::CUDNN, &stack.cudnn),
        (Axis::Driver, &stack.driver),
    ] {
        // A driver is judged by the CUDA, which may be the framework's to choose.
        let is_needed = *cell.request(axis) == VersionRequest::Latest
            || (axis == Axis::Cuda && cell.has_cuda() && stack.driver.is_some());
        if version.is_none() && is_needed {
            opinions.push(Opinion::unknown(format!(
                "Its {} is not known before it is resolved.",
                axis.title()
            )));
        }
    }
    if let Some(cuda) = &stack.cuda {
        if let Some(driver) = &stack.driver {
            opinions.push(cuda_on_driver(cuda, driver));
        }
        if let Some(gpu) = &stack.gpu {
            opinions.push(cuda_on_gpu(cuda, gpu));
        }
        if let Some(cudnn) = &stack.cudnn {
            opinions.push(cudnn_on_cuda(cudnn, cuda, &stack));
        }
    }
    if let Some(code) = code {
        let cause = (code.support <= Support::Partial).then_some(Cause::ArchUnsupported);
        opinions.push(Opinion::new(
            cause,
            format!("In this build, {}.", code.summary),
            OWN_CODE,
        ));
    }
    if let (Some(request), Some(framework)) = (cell.framework(), cell.framework_spec()) {
        let request = with_resolved_release(request, resolved);
        if let (None, Some(gpu)) = (code, &stack.gpu)
            && let Some(wheel) =
                catalog_wheel(framework, &request, stack.cuda.as_ref(), stack.platform)
        {
            opinions.push(wheel_on_gpu(wheel, gpu));
        }
        let wheel = || catalog_wheel(framework, &request, stack.cuda.as_ref(), stack.platform);
        if !cell.arch().is_x86_64() && wheel().is_none() {
            // The build table is of x86-64, and many of its builds have no twin.
            opinions.push(Opinion::unknown(format!(
                "No such build is known for {}.",
                cell.arch().name()
            )));
        } else if cell.has_cuda() && cell.has_component(Component::CUDNN) {
            opinions.push(framework_on_stack(framework, &request, &stack));
        } else {
            opinions.push(Opinion::unknown(
                "The build table says nothing of a framework without its libraries.".into(),
            ));
        }
    }
    for component in Component::axes().filter(|component| *component != Component::CUDNN) {
        let request = cell.request(Axis::Component(component));
        if !matches!(request, VersionRequest::Implied | VersionRequest::None) {
            opinions.push(Opinion::unknown(format!(
                "No table covers {}.",
                component.title
            )));
        }
    }
    combine(opinions)
}

/// Takes the most pessimistic outlook, and gives the reasons for it.
fn combine(mut opinions: Vec<Opinion>) -> Option<Prediction> {
    let outlook = opinions
        .iter()
        .map(|opinion| opinion.outlook)
        .min_by_key(|outlook| optimism(*outlook))?;
    opinions.retain(|opinion| opinion.outlook == outlook || opinion.source == Some(OWN_CODE));

    let reasons: Vec<&str> = opinions
        .iter()
        .map(|opinion| opinion.why.as_str())
        .collect();
    let mut sources: Vec<String> = opinions
        .iter()
        .filter_map(|opinion| opinion.source)
        .map(str::to_owned)
        .collect();
    sources.dedup();
    Some(Prediction {
        outlook,
        cause: opinions.iter().filter_map(|opinion| opinion.cause).min(),
        why: reasons.join(" "),
        sources,
    })
}

fn optimism(outlook: Outlook) -> u8 {
    match outlook {
        Outlook::Fails => 0,
        Outlook::Unknown => 1,
        Outlook::Supported => 2,
    }
}

fn cuda_on_driver(cuda: &Version, driver: &Version) -> Opinion {
    let Some(row) = CUDA_DRIVER.iter().rfind(|row| cuda.agrees_with(&row.cuda)) else {
        return Opinion::unknown(format!("The driver table has no CUDA {cuda}."));
    };
    let cause = is_below(driver, &row.oldest_driver).then_some(Cause::DriverTooOld);
    let why = format!(
        "CUDA {} needs driver {} or newer.",
        row.cuda, row.oldest_driver
    );
    Opinion::new(cause, why, &row.source)
}

fn cuda_on_gpu(cuda: &Version, gpu: &Version) -> Opinion {
    let Some(row) = arch_row(cuda) else {
        return Opinion::unknown(format!("The architecture table has no CUDA {cuda}."));
    };
    let range = format!(
        "CUDA {} targets capabilities {} to {}",
        row.cuda, row.oldest_gpu, row.newest_gpu
    );
    if gpu.major() > row.newest_gpu.major() {
        return Opinion::unknown(format!("{range}, so {gpu} depends on PTX."));
    }
    let cause = (*gpu < row.oldest_gpu).then_some(Cause::ArchUnsupported);
    Opinion::new(cause, format!("{range}."), &row.source)
}

fn cudnn_on_cuda(cudnn: &Version, cuda: &Version, stack: &Stack) -> Opinion {
    let pair = format!("{} on CUDA {}", cudnn.truncated(3), cuda.truncated(2));
    // A bare major such as 9 means its newest release. The table lists only some releases, so no
    // row applies then.
    let rows = CUDNN
        .iter()
        .filter(|row| cudnn.precision() > 1 && row.covers(cudnn) && row.lists(cuda));
    // Rows are alternatives, so the most optimistic one counts.
    rows.map(|row| cudnn_row_on_machine(row, &pair, stack))
        .max_by_key(|opinion| optimism(opinion.outlook))
        .unwrap_or_else(|| Opinion::unknown(format!("The cuDNN table has no row for {pair}.")))
}

/// Returns what one row says about the cell's driver and GPU. `pair` names the cuDNN and the CUDA
/// for messages, as in `9.1.0 on CUDA 12.4`.
fn cudnn_row_on_machine(row: &'static CudnnSupport, pair: &str, stack: &Stack) -> Opinion {
    if let (Some(driver), Some(floor)) = (&stack.driver, &row.oldest_driver)
        && is_below(driver, floor)
    {
        let why = format!("cuDNN {pair} needs driver {floor} or newer.");
        return Opinion::new(Some(Cause::DriverTooOld), why, &row.source);
    }
    if let Some(gpu) = &stack.gpu {
        if let Some(floor) = &row.oldest_gpu
            && is_below(gpu, floor)
        {
            let why = format!("cuDNN {pair} needs capability {floor} or newer.");
            return Opinion::new(Some(Cause::ArchUnsupported), why, &row.source);
        }
        if row
            .newest_gpu
            .as_ref()
            .is_none_or(|newest| gpu.major() > newest.major())
        {
            return Opinion::unknown(format!(
                "The table does not list this GPU for cuDNN {pair}."
            ));
        }
    }
    Opinion::new(None, format!("NVIDIA lists cuDNN {pair}."), &row.source)
}

/// Returns the cell's request with the release that it was resolved to, if that is known.
fn with_resolved_release(request: &FrameworkRequest, resolved: &Coordinates) -> FrameworkRequest {
    let release = resolved
        .get(Axis::Framework.key())
        .and_then(|text| FrameworkRequest::parse(text)?.version);
    FrameworkRequest {
        version: release.or(request.version.clone()),
        ..request.clone()
    }
}

/// Returns the catalog's row for the wheel that a cell with this CUDA installs.
fn catalog_wheel(
    framework: &Framework,
    request: &FrameworkRequest,
    cuda: Option<&Version>,
    platform: Platform,
) -> Option<&'static WheelBuild> {
    let name = framework.like.as_ref().unwrap_or(&framework.name);
    match choose_build(framework, request, cuda) {
        BuildChoice::Build(build) if !build.is_from_matrix => {
            let release = request
                .version
                .as_ref()
                .filter(|release| release.starts_with(&build.series));
            built_in_build(
                name,
                release.unwrap_or(&build.series),
                Some(&build.cuda),
                platform,
            )
            .filter(|wheel| wheel.index.is_none() == build.public || platform != Platform::LINUX)
        }
        BuildChoice::Unlisted if request.build.is_none() && framework.source.is_none() => {
            built_in_build(name, request.version.as_ref()?, cuda, platform)
        }
        _ => None,
    }
}

fn wheel_on_gpu(wheel: &WheelBuild, gpu: &Version) -> Opinion {
    let label = wheel.label();
    let card = Target::from_capability(gpu);
    match wheel
        .code()
        .and_then(|code| code.coverage(gpu))
        .map(|coverage| coverage.support)
    {
        Some(Support::Native) => {
            Opinion::new(None, format!("{label} has code for {card}."), CATALOG)
        }
        Some(Support::Ptx) => Opinion::unknown(format!("{label} has only PTX for {card}.")),
        Some(_) if wheel.basis != Basis::Vendor => Opinion::new(
            Some(Cause::ArchUnsupported),
            format!("{label} has no code for {card}."),
            CATALOG,
        ),
        _ => Opinion::unknown(format!("{label} is not known to cover {card}.")),
    }
}

/// Compares the cell's CUDA and cuDNN with those that the framework was built for.
fn framework_on_stack(
    framework: &'static Framework,
    request: &FrameworkRequest,
    stack: &Stack,
) -> Opinion {
    let built = match choose_build(framework, request, stack.cuda.as_ref()) {
        BuildChoice::Build(build) => Some((
            build.series.clone(),
            &build.cuda,
            &build.cudnn,
            build.source.as_str(),
        )),
        BuildChoice::NoSuchBuild(why) => return Opinion::unknown(why),
        BuildChoice::Elsewhere | BuildChoice::Unlisted => {
            catalog_wheel(framework, request, stack.cuda.as_ref(), stack.platform).and_then(
                |wheel| Some((wheel.release(), wheel.cuda.as_ref()?, &wheel.cudnn, CATALOG)),
            )
        }
    };
    let Some((release, built_cuda, built_cudnn, source)) = built else {
        return Opinion::unknown(format!(
            "The build table does not have this {}.",
            request.name
        ));
    };

    let rule = framework.cudnn_rule;
    let cause = if let (Some(built_with), Some(cudnn)) = (built_cudnn, &stack.cudnn)
        && !rule.accepts(built_with, cudnn)
    {
        Some(Cause::CudnnVersionMismatch)
    } else if stack
        .cuda
        .as_ref()
        .is_some_and(|cuda| cuda.major() != built_cuda.major())
    {
        Some(Cause::CudaVersionMismatch)
    } else {
        None
    };

    let mut why = format!(
        "This {} {release} was built for CUDA {built_cuda}",
        framework.title
    );
    if let Some(built_with) = built_cudnn {
        why += &format!(" and takes cuDNN {}", rule.wanted(built_with));
    }
    Opinion::new(cause, why + ".", source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;

    fn predicted(row: &str) -> Option<(Outlook, Option<Cause>)> {
        let matrix = Matrix::parse("m", format!("include: [{{ {row} }}]").as_bytes(), &[]).unwrap();
        predict(&matrix.cells[0], &Coordinates::new())
            .map(|prediction| (prediction.outlook, prediction.cause))
    }

    #[test]
    fn confirmed_rows_predict_failures() {
        for (row, cause) in [
            ("cuda: 13.0, driver: 575", Cause::DriverTooOld),
            ("cuda: 13.2, driver: 575", Cause::DriverTooOld),
            (
                "framework: torch 2.8, gpu: GTX 1080",
                Cause::ArchUnsupported,
            ),
            (
                "cuda: 12.9, cudnn: 9.8, framework: jax 0.12",
                Cause::CudnnVersionMismatch,
            ),
            ("cuda: 13.0, gpu: sm_70", Cause::ArchUnsupported),
            ("cuda: 12.9, cudnn: 9.11, gpu: V100", Cause::ArchUnsupported),
            (
                "cudnn: 8.5, framework: paddle 2.6.2",
                Cause::CudnnVersionMismatch,
            ),
            (
                "cuda: 12.9, framework: torch 2.9+cu130",
                Cause::CudaVersionMismatch,
            ),
        ] {
            assert_eq!(predicted(row), Some((Outlook::Fails, Some(cause))), "{row}");
        }
    }

    #[test]
    fn minor_versions_and_branches_are_compatible() {
        for row in [
            "cuda: 12.9, driver: 535",
            "cuda: 12.0, driver: 525",
            "cuda: 12.9, cudnn: 9.10.2, gpu: sm_120",
        ] {
            assert_eq!(predicted(row), Some((Outlook::Supported, None)), "{row}");
        }
    }

    #[test]
    fn unconfirmed_rows_and_gaps_predict_no_failure() {
        for row in [
            "cuda: 11.8, cudnn: 8.8, gpu: sm_35",
            "cuda: 13.0, cudnn: 9.14",
            "cuda: latest",
        ] {
            assert_eq!(predicted(row), Some((Outlook::Unknown, None)), "{row}");
        }
    }
}
