//! Works out which driver and which GPUs a cell (one combination of versions to test) can have on
//! the runner, which is the machine or cluster at hand. The runner's GPUs are grouped in pools that
//! share a driver. A cell that asks for another driver brings it as a package, its driver layer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::catalog;
use crate::environment::{DriverLayer, HostEnvironment};
use crate::model::{
    Axis, Cell, DriverMode, Error, Existing, Gpu, Hardware, HostOs, Library, Platform, Pool,
    StrayAction, Version, VersionRequest,
};

/// The driver that a cell gets, and the GPUs that it may lease.
#[derive(Debug, Default, PartialEq)]
pub struct Placement {
    /// `None` for a cell without a driver.
    pub mode: Option<DriverMode>,
    /// The indexes of GPUs, of which any `count` will do. Empty if the cell gets none.
    pub gpus: Vec<usize>,
    pub count: usize,
    /// Why it gets no GPU on a runner that has one.
    pub note: Option<String>,
}

/// Returns the error that rules a cell out before anything is downloaded for it, if one does.
/// `host` is `None` where cells run in images.
pub fn check(cell: &Cell, hardware: &Hardware, host: Option<&HostOs>) -> Result<(), Error> {
    check_system(cell, host)?;
    if cell.arch() != Platform::HOST.arch {
        let (own, wanted) = (Platform::HOST.arch.name(), cell.arch().name());
        return Err(Error::Untested(format!(
            "This runner is {own}, and the cell is for {wanted}."
        )));
    }
    let is_windows = host.is_some_and(|host| host.glibc().is_none());
    if is_windows && let Some(reason) = unsupported_on_windows(cell, hardware) {
        return Err(Error::Untested(reason.into()));
    }
    match (&hardware.fault, cell.text(Axis::Gpu)) {
        (Some(reason), _) if wants_gpu(cell) => Err(Error::Machine(reason.clone())),
        (_, Some(wanted)) if lacks_gpu(cell, hardware) => {
            Err(Error::Untested(format!("This runner has no {wanted} GPU.")))
        }
        _ => Ok(()),
    }
}

/// The part of [`check`] that depends only on the runtime, and not on the hardware.
pub fn check_system(cell: &Cell, host: Option<&HostOs>) -> Result<(), Error> {
    unsupported_os(cell, host).map_or(Ok(()), |reason| Err(Error::Untested(reason)))
}

/// Returns why the runtime cannot give the cell its operating system, or its stray (a library that
/// is wrong on purpose) if that must be installed system-wide.
fn unsupported_os(cell: &Cell, host: Option<&HostOs>) -> Option<String> {
    let os = cell.text(Axis::Os);
    if os == Some("windows") {
        let reason = match host {
            Some(HostOs::Windows) => None,
            Some(HostOs::Wine(_)) => Some("is Wine, which proves nothing about Windows"),
            Some(HostOs::Glibc(_)) | None => Some("is Linux, and the cell is for Windows"),
        };
        if let Some(reason) = reason {
            return Some(format!("This runner {reason}."));
        }
    }

    match (cell.existing(), host) {
        (Some(Existing::Python(_)), None) => {
            return Some(
                "A Python environment of the runner's is tested only with `--runtime local`."
                    .into(),
            );
        }
        (Some(Existing::Image(image)), Some(_)) => {
            return Some(format!(
                "The local runtime cannot run the image {image}; that takes a container engine."
            ));
        }
        _ => {}
    }

    // `host` is `None` for a runtime that has images, which can supply all the rest.
    host?;
    if let Some(os) = os
        && os != "windows"
    {
        return Some(format!(
            "The local runtime cannot supply the OS {os}; that takes a container engine."
        ));
    }
    if let StrayAction::InSystem(_) = cell.stray()?.action {
        let reason = "The local runtime does not write to /usr/local/cuda; \
                      this stray takes a container engine.";
        return Some(reason.into());
    }
    None
}

/// Returns why the cell cannot run on Windows.
fn unsupported_on_windows(cell: &Cell, hardware: &Hardware) -> Option<&'static str> {
    let names_driver = *cell.request(Axis::Driver) != VersionRequest::Implied;
    let preloads = cell
        .stray()
        .is_some_and(|stray| matches!(stray.action, StrayAction::Preloaded(_)));
    if names_driver && needs_driver_layer(cell, hardware) {
        Some(
            "Windows has no user-mode driver to give a cell; run it on a machine that has this driver.",
        )
    } else if preloads {
        Some("Windows cannot preload a library, so this stray is for Linux.")
    } else if cell.commands().any(|command| !command.tools.is_empty()) {
        Some(
            "A cell is given `tools` only on Linux. On Windows, put them on PATH and leave the key out.",
        )
    } else {
        None
    }
}

/// Whether the cell names a GPU, and the runner has none of that kind.
pub fn lacks_gpu(cell: &Cell, hardware: &Hardware) -> bool {
    cell.text(Axis::Gpu).is_some() && candidates(cell, hardware).is_empty()
}

/// Whether the cell must bring a driver, because no pool that suits it has the one it asks for.
pub fn needs_driver_layer(cell: &Cell, hardware: &Hardware) -> bool {
    // Nothing is added to an environment that exists already, unless the cell asks for it.
    let is_as_it_is = cell.is_surveyed() && *cell.request(Axis::Driver) == VersionRequest::Implied;
    cell.has_stack()
        && !is_as_it_is
        && !candidates(cell, hardware)
            .iter()
            .any(|(pool, _)| has_requested_driver(pool, cell))
}

/// Returns the GPUs that fit the cell's `gpu`.
pub fn possible_gpus<'a>(cell: &Cell, hardware: &'a Hardware) -> impl Iterator<Item = &'a Gpu> {
    let indexes = candidates(cell, hardware)
        .into_iter()
        .flat_map(|(_, gpus)| gpus);
    indexes.map(|index| &hardware.gpus[index])
}

/// Returns a GPU of the kind that the cell will likely get, before its driver layer has been read.
pub fn likely_gpu<'a>(cell: &Cell, hardware: &'a Hardware) -> Option<&'a Gpu> {
    let placement = place(cell, hardware, None).ok()?;
    hardware.gpus.get(*placement.gpus.first()?)
}

/// Places a cell in the best pool: one whose own driver it can use, and then one with the most GPUs
/// for it. `layer` is the driver that the cell brings, if it brings one.
pub fn place(
    cell: &Cell,
    hardware: &Hardware,
    layer: Option<&DriverLayer>,
) -> Result<Placement, Error> {
    let mut placements = Vec::new();
    if wants_gpu(cell) {
        for (pool, gpus) in candidates(cell, hardware) {
            if let Some(layer) = layer {
                placements.push(place_with_layer(cell, hardware, pool, gpus, layer));
            } else if has_requested_driver(pool, cell) || !cell.has_stack() {
                placements.push(Ok(place_on_gpus(
                    cell,
                    hardware,
                    pool,
                    DriverMode::Host,
                    gpus,
                )));
            }
        }
    }

    // Of equal placements, `min_by_key` takes the first. An error ranks below any placement.
    let best = placements
        .into_iter()
        .min_by_key(|placement| Reverse(placement.as_ref().ok().map(merit)));
    match best {
        Some(placement) => placement,
        None if layer.is_some() => load_only(cell, None),
        None => Ok(Placement::default()),
    }
}

/// Ranks a placement. The greater is better.
fn merit(placement: &Placement) -> (bool, usize) {
    (placement.mode == Some(DriverMode::Host), placement.count)
}

/// Places a cell of `run --here`: on the first GPU, with whatever driver is installed.
/// `kernel_driver` is the version of the kernel's module.
pub fn place_on_host(
    host: &HostEnvironment,
    hardware: &Hardware,
    kernel_driver: Option<&Version>,
) -> Placement {
    if hardware.gpus.is_empty() {
        let has_driver = host.libraries.contains_key(&Library::Driver);
        return Placement {
            mode: has_driver.then_some(DriverMode::LoadOnly),
            ..Placement::default()
        };
    }
    let mode = match (kernel_driver, hardware.driver()) {
        (Some(kernel), Some(user_mode)) if kernel != user_mode => DriverMode::ForwardCompat,
        _ => DriverMode::Host,
    };
    Placement {
        mode: Some(mode),
        gpus: vec![0],
        count: 1,
        note: None,
    }
}

/// Returns the placement of a cell that can load its driver but use no GPU; `note` says why. That
/// is an error for a cell which names a GPU, since a run without it would not test the cell.
pub fn load_only(cell: &Cell, note: Option<String>) -> Result<Placement, Error> {
    if cell.text(Axis::Gpu).is_some() {
        let no_version = "This runner's driver gives no version, so no other can be put over it.";
        return Err(Error::Untested(note.unwrap_or(no_version.into())));
    }
    Ok(Placement {
        mode: Some(DriverMode::LoadOnly),
        note,
        ..Placement::default()
    })
}

/// Places a cell that brings its own user-mode driver, which must run over the pool's kernel
/// driver.
fn place_with_layer(
    cell: &Cell,
    hardware: &Hardware,
    pool: &Pool,
    mut gpus: Vec<usize>,
    layer: &DriverLayer,
) -> Result<Placement, Error> {
    let Some(host) = &pool.driver else {
        return load_only(cell, None);
    };
    let version = &layer.version;
    if hardware.is_behind_windows {
        let reason = format!("Under WSL only the driver of Windows, {host}, can use the GPU.");
        return load_only(cell, Some(reason));
    }
    if version == host {
        return Ok(place_on_gpus(cell, hardware, pool, DriverMode::Host, gpus));
    }

    gpus.retain(|index| !catalog::lacks_forward_compatibility(&hardware.gpus[*index]));
    let has_data_centre_gpu = !gpus.is_empty();
    gpus.retain(|index| !catalog::has_dropped(version, &hardware.gpus[*index].capability));
    let runs_on_host = layer
        .runs_on
        .as_ref()
        .is_none_or(|branches| branches.contains(&host.major()));

    let reason = if version < host {
        format!("Driver {version} is older than this runner's {host}, so it cannot use the GPU.")
    } else if !runs_on_host {
        format!(
            "Driver {version} does not run over this runner's {host}, so it cannot use the GPU."
        )
    } else if !has_data_centre_gpu {
        format!("Driver {version} could run over this runner's {host} only on a data-centre GPU.")
    } else if gpus.is_empty() {
        format!("Driver {version} no longer supports this runner's GPU.")
    } else {
        return Ok(place_on_gpus(
            cell,
            hardware,
            pool,
            DriverMode::ForwardCompat,
            gpus,
        ));
    };
    load_only(cell, Some(reason))
}

/// Gives a cell as many of `gpus` as its most demanding command needs, ignoring commands that need
/// more than one machine has. Several GPUs are always of one model.
fn place_on_gpus(
    cell: &Cell,
    hardware: &Hardware,
    pool: &Pool,
    mode: DriverMode,
    mut gpus: Vec<usize>,
) -> Placement {
    let mut count_by_model: BTreeMap<&str, usize> = BTreeMap::new();
    for index in &gpus {
        *count_by_model
            .entry(&hardware.gpus[*index].name)
            .or_default() += 1;
    }
    let counts = count_by_model
        .into_iter()
        .map(|(model, count)| (count.min(pool.most_in_one_machine), model));
    let (available, commonest_model) = counts.max().unwrap_or_default();

    let needs = cell.commands().map(|command| command.gpus).chain([1]);
    let count = needs.filter(|need| *need <= available).max().unwrap_or(0);
    if count != 1 {
        gpus.retain(|index| hardware.gpus[*index].name == commonest_model);
    }
    Placement {
        mode: (count > 0).then_some(mode),
        gpus,
        count,
        note: None,
    }
}

/// Returns each pool that has GPUs of the kind that the cell names, with the indexes of those GPUs.
fn candidates<'a>(cell: &Cell, hardware: &'a Hardware) -> Vec<(&'a Pool, Vec<usize>)> {
    let mut candidates = Vec::new();
    for pool in &hardware.pools {
        let mut gpus: Vec<usize> = pool.gpus.clone().collect();
        if let Some(wanted) = cell.text(Axis::Gpu) {
            gpus.retain(|index| hardware.gpus[*index].matches_axis_value(wanted));
        }
        if !gpus.is_empty() {
            candidates.push((pool, gpus));
        }
    }
    candidates
}

/// Whether the pool's own driver is the one that the cell asks for.
fn has_requested_driver(pool: &Pool, cell: &Cell) -> bool {
    match cell.request(Axis::Driver) {
        VersionRequest::Implied => true,
        VersionRequest::Series(branch) => pool
            .driver
            .as_ref()
            .is_some_and(|driver| driver.starts_with(branch)),
        _ => false,
    }
}

fn wants_gpu(cell: &Cell) -> bool {
    cell.has_stack()
        || cell.commands().any(|command| command.gpus > 0)
        || cell.text(Axis::Gpu).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;
    use crate::model::v;

    fn cell(row: &str) -> Cell {
        Matrix::parse("m", format!("include: [{{ {row} }}]").as_bytes(), &[])
            .unwrap()
            .cells
            .remove(0)
    }

    fn runner(name: &str) -> Hardware {
        Hardware::single_machine(
            Some(v("570.26")),
            vec![Gpu {
                name: name.into(),
                capability: v("9.0"),
                uuid: String::new(),
            }],
        )
    }

    #[test]
    fn a_fleet_gives_a_cell_the_first_pool_that_serves_it_best() {
        let gpu = |name: &str| Gpu {
            name: name.into(),
            capability: v("9.0"),
            uuid: String::new(),
        };
        let pool = |driver, gpus, most_in_one_machine| Pool {
            driver: Some(v(driver)),
            gpus,
            most_in_one_machine,
        };
        let fleet = Hardware {
            gpus: ["NVIDIA H100", "NVIDIA H100", "NVIDIA H200", "NVIDIA H200"]
                .map(gpu)
                .into(),
            pools: vec![pool("580.65", 0..2, 1), pool("570.26", 2..4, 2)],
            ..Hardware::default()
        };
        let placed = |cell: Cell, layer: Option<&str>| {
            assert_eq!(needs_driver_layer(&cell, &fleet), layer.is_some());
            let layer = layer.map(|version| DriverLayer {
                version: v(version),
                runs_on: None,
            });
            place(&cell, &fleet, layer.as_ref())
                .ok()
                .map(|placement| (placement.mode.unwrap(), placement.gpus))
        };
        assert_eq!(
            placed(cell("cuda: 12"), None),
            Some((DriverMode::Host, vec![0, 1]))
        );
        assert_eq!(
            placed(cell("cuda: 12, driver: 570"), None),
            Some((DriverMode::Host, vec![2, 3]))
        );
        assert_eq!(
            placed(cell("cuda: 12, driver: 575"), Some("575.57")),
            Some((DriverMode::ForwardCompat, vec![2, 3]))
        );
        assert_eq!(
            placed(cell("cuda: 12, driver: 580, gpu: H200"), Some("580.65")),
            Some((DriverMode::ForwardCompat, vec![2, 3]))
        );
        assert_eq!(
            placed(cell("cuda: 12, driver: 570, gpu: H100"), Some("570.26")),
            None
        );
        let pair = b"axes: { cuda: 12 }\nworkloads: [{ name: it, run: it, gpus: 2 }]";
        assert_eq!(
            placed(Matrix::parse("m", pair, &[]).unwrap().cells.remove(0), None),
            Some((DriverMode::Host, vec![2, 3]))
        );
    }

    #[test]
    fn an_installed_driver_that_differs_from_the_kernels_is_forward_compat() {
        let mut host = HostEnvironment::default();
        let h100 = runner("NVIDIA H100");
        let mode = |kernel| place_on_host(&host, &h100, Some(&v(kernel))).mode;
        assert_eq!(mode("570.26"), Some(DriverMode::Host));
        assert_eq!(mode("535.54"), Some(DriverMode::ForwardCompat));

        let no_gpu = Hardware::default();
        assert_eq!(place_on_host(&host, &no_gpu, None), Placement::default());
        host.libraries
            .insert(Library::Driver, "libcuda.so.1".into());
        assert_eq!(
            place_on_host(&host, &no_gpu, None).mode,
            Some(DriverMode::LoadOnly)
        );
    }

    #[test]
    fn the_host_serves_auto_and_its_own_branch() {
        let needs = |row, hardware: &Hardware| needs_driver_layer(&cell(row), hardware);
        let h100 = runner("NVIDIA H100 PCIe");
        assert!(!needs("cuda: 12.9", &h100) && !needs("cuda: 12.9, driver: 570", &h100));
        assert!(
            needs("cuda: 12.9, driver: 575", &h100) && needs("cuda: 12.9", &Hardware::default())
        );
        assert!(!needs("python: 3.12, driver: 575", &Hardware::default()));
    }

    #[test]
    fn only_windows_itself_runs_a_cell_for_windows() {
        let hosts = [
            None,
            Some(HostOs::Glibc(v("2.36"))),
            Some(HostOs::Wine("8.0".into())),
            Some(HostOs::Windows),
        ];
        let runs = |row| {
            hosts
                .each_ref()
                .map(|host| check(&cell(row), &Hardware::default(), host.as_ref()).is_ok())
        };
        assert_eq!(runs("cuda: 12, os: windows"), [false, false, false, true]);
        assert_eq!(
            runs("cuda: 12, os: glibc-2.28"),
            [true, false, false, false]
        );
        assert_eq!(runs("cuda: 12"), [true; 4]);
        assert_eq!(runs("cuda: 12, driver: 575"), [true, true, false, false]);
    }

    #[test]
    fn a_newer_driver_gets_no_card_that_it_has_dropped() {
        let mode = |capability, version| {
            let gpu = Gpu {
                name: "Tesla".into(),
                capability: v(capability),
                uuid: String::new(),
            };
            let layer = DriverLayer {
                version: v(version),
                runs_on: None,
            };
            place(
                &cell("cuda: 11"),
                &Hardware::single_machine(Some(v("450.80")), vec![gpu]),
                Some(&layer),
            )
            .unwrap()
            .mode
        };
        for (capability, last, next) in [("3.7", "470.256", "495.29"), ("7.0", "580.95", "590.48")]
        {
            assert_eq!(mode(capability, last), Some(DriverMode::ForwardCompat));
            assert_eq!(mode(capability, next), Some(DriverMode::LoadOnly));
        }
        assert_eq!(mode("7.5", "590.48"), Some(DriverMode::ForwardCompat));
    }

    #[test]
    fn only_a_newer_listed_driver_on_a_data_centre_gpu_gets_the_device() {
        let mode = |row, gpu, version, branch| {
            let layer = DriverLayer {
                version: v(version),
                runs_on: Some(vec![branch]),
            };
            place(&cell(row), &runner(gpu), Some(&layer))
                .map(|placement| (placement.mode.unwrap(), placement.gpus.len()))
                .ok()
        };
        assert_eq!(
            mode("cuda: 12", "NVIDIA H100 PCIe", "575.57", 570),
            Some((DriverMode::ForwardCompat, 1))
        );
        assert_eq!(
            mode("cuda: 12", "NVIDIA H100 PCIe", "575.57", 535),
            Some((DriverMode::LoadOnly, 0))
        );
        assert_eq!(
            mode("cuda: 12", "NVIDIA H100 PCIe", "550.54", 570),
            Some((DriverMode::LoadOnly, 0))
        );
        assert_eq!(
            mode("cuda: 12", "NVIDIA GeForce RTX 4090", "575.57", 570),
            Some((DriverMode::LoadOnly, 0))
        );
        assert_eq!(
            mode("cuda: 12, gpu: sm_90", "NVIDIA H100 PCIe", "550.54", 570),
            None
        );
    }
}
