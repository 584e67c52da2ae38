//! Which driver and which GPUs a cell can have on this runner.

use crate::layers::DriverLayer;
use crate::model::{Cell, DriverMode, Hardware, HostOs, Obstacle, Pick, StrayAction};
use crate::rules;

#[derive(Debug, PartialEq)]
pub struct Placement {
    /// `None` for a cell without a driver.
    pub mode: Option<DriverMode>,
    /// Any `count` of these will do. Empty if the cell gets none.
    pub gpus: Vec<usize>,
    pub count: usize,
    /// Why it gets none on a runner that has one.
    pub note: Option<String>,
}

/// The GPUs that answer to the cell's `gpu`.
fn candidates(cell: &Cell, hardware: &Hardware) -> Vec<usize> {
    (0..hardware.gpus.len())
        .filter(|index| cell.written("gpu").is_none_or(|wanted| hardware.gpus[*index].answers_to(wanted)))
        .collect()
}

fn wants_gpu(cell: &Cell) -> bool {
    cell.has_stack() || cell.commands().any(|command| command.gpus > 0) || cell.written("gpu").is_some()
}

/// As many GPUs as the most that one of the cell's commands needs and can have. Several are of one model.
fn lease(cell: &Cell, hardware: &Hardware, mode: DriverMode, mut gpus: Vec<usize>) -> Placement {
    let model = |index: &usize| &hardware.gpus[*index].name;
    let alike = |index: &usize| gpus.iter().filter(|other| model(other) == model(index)).count();
    let commonest = gpus.iter().map(|index| (alike(index), model(index))).max();
    let wishes = cell.commands().map(|command| command.gpus).chain([1]);
    let count = wishes.filter(|wish| commonest.is_some_and(|(most, _)| *wish <= most)).max().unwrap_or(0);
    gpus.retain(|index| count == 1 || commonest.is_some_and(|(_, name)| name == model(index)));
    Placement { mode: (count > 0).then_some(mode), gpus, count, note: None }
}

/// Whether the runner has no GPU that answers to the cell's `gpu`.
pub fn lacks_gpu(cell: &Cell, hardware: &Hardware) -> bool {
    cell.written("gpu").is_some() && candidates(cell, hardware).is_empty()
}

pub fn needs_driver_layer(cell: &Cell, hardware: &Hardware) -> bool {
    let host_serves = !hardware.gpus.is_empty()
        && match cell.pick("driver") {
            Pick::Implied => true,
            Pick::Series(branch) => hardware.driver.as_ref().is_some_and(|driver| driver.starts_with(branch)),
            _ => false,
        };
    cell.has_stack() && !host_serves
}

/// Whatever rules a cell out before anything is downloaded for it. `host` is `None` where cells run in images.
pub fn check(cell: &Cell, hardware: &Hardware, host: Option<&HostOs>) -> Result<(), Obstacle> {
    let (untested, has_images) = (|why: String| Err(Obstacle::Untested(why)), host.is_none());
    match (cell.written("os"), cell.stray().map(|stray| &stray.action)) {
        (Some("windows"), _) if matches!(host, Some(HostOs::Wine(_))) => {
            return untested("This runner is Wine, which proves nothing about Windows.".into());
        }
        (Some("windows"), _) if host != Some(&HostOs::Windows) => {
            return untested("This runner is Linux, and the cell is for Windows.".into());
        }
        (Some(os), _) if !has_images && os != "windows" => {
            return untested(format!(
                "The local runtime cannot supply the OS {os}; that takes a container engine."
            ));
        }
        (_, Some(StrayAction::InSystem(_))) if !has_images => {
            return untested(
                "The local runtime does not write to /usr/local/cuda; this stray takes a container engine."
                    .into(),
            );
        }
        _ => {}
    }
    if let Some(lacking) =
        host.filter(|host| host.glibc().is_none()).and_then(|_| lacking_on_windows(cell, hardware))
    {
        return untested(lacking.into());
    }
    match (&hardware.fault, cell.written("gpu")) {
        (Some(fault), _) if wants_gpu(cell) => Err(Obstacle::Machine(fault.clone())),
        (_, Some(wanted)) if lacks_gpu(cell, hardware) => {
            untested(format!("This runner has no {wanted} GPU."))
        }
        _ => Ok(()),
    }
}

fn lacking_on_windows(cell: &Cell, hardware: &Hardware) -> Option<&'static str> {
    if needs_driver_layer(cell, hardware) && *cell.pick("driver") != Pick::Implied {
        Some("Windows has no user-mode driver to give a cell; run it on a machine that has this driver.")
    } else if cell.stray().is_some_and(|stray| matches!(stray.action, StrayAction::Preloaded(_))) {
        Some("Windows cannot preload a library, so this stray is for Linux.")
    } else if cell.commands().any(|command| !command.tools.is_empty()) {
        Some("A cell is given `tools` only on Linux. On Windows, put them on PATH and leave the key out.")
    } else {
        None
    }
}

pub fn place(cell: &Cell, hardware: &Hardware, layer: Option<&DriverLayer>) -> Result<Placement, Obstacle> {
    let mut gpus = if wants_gpu(cell) { candidates(cell, hardware) } else { Vec::new() };
    let Some(layer) = layer else {
        return Ok(lease(cell, hardware, DriverMode::Host, gpus));
    };
    let Some(host) = hardware.driver.as_ref().filter(|_| !gpus.is_empty()) else {
        return load_only(cell, None);
    };
    let version = &layer.version;
    if version == host {
        return Ok(lease(cell, hardware, DriverMode::Host, gpus));
    }
    gpus.retain(|index| !rules::lacks_forward_compatibility(&hardware.gpus[*index]));
    let why_not = if version < host {
        format!("Driver {version} is older than this runner's {host}, so it cannot use the GPU.")
    } else if layer.runs_on.as_ref().is_some_and(|branches| !branches.contains(&host.major())) {
        format!("Driver {version} does not run over this runner's {host}, so it cannot use the GPU.")
    } else if gpus.is_empty() {
        format!("Driver {version} could run over this runner's {host} only on a data-centre GPU.")
    } else {
        return Ok(lease(cell, hardware, DriverMode::ForwardCompat, gpus));
    };
    load_only(cell, Some(why_not))
}

/// A cell that names a GPU is not tested by a run without it.
pub fn load_only(cell: &Cell, note: Option<String>) -> Result<Placement, Obstacle> {
    match cell.written("gpu") {
        Some(_) => Err(Obstacle::Untested(
            note.unwrap_or("This runner's driver gives no version, so no other can be put over it.".into()),
        )),
        None => Ok(Placement { mode: Some(DriverMode::LoadOnly), gpus: Vec::new(), count: 0, note }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;
    use crate::model::{Gpu, v};

    fn cell(row: &str) -> Cell {
        Matrix::parse("m", format!("include: [{{ {row} }}]").as_bytes(), &[]).unwrap().cells.remove(0)
    }

    fn runner(name: &str) -> Hardware {
        Hardware {
            driver: Some(v("570.26")),
            gpus: vec![Gpu { name: name.into(), capability: v("9.0"), uuid: String::new() }],
            fault: None,
        }
    }

    #[test]
    fn the_host_serves_auto_and_its_own_branch() {
        let needs = |row, hardware: &Hardware| needs_driver_layer(&cell(row), hardware);
        let h100 = runner("NVIDIA H100 PCIe");
        assert!(!needs("cuda: 12.9", &h100) && !needs("cuda: 12.9, driver: 570", &h100));
        assert!(needs("cuda: 12.9, driver: 575", &h100) && needs("cuda: 12.9", &Hardware::default()));
        assert!(!needs("python: 3.12, driver: 575", &Hardware::default()));
    }

    #[test]
    fn only_windows_itself_runs_a_cell_for_windows() {
        let hosts =
            [None, Some(HostOs::Glibc(v("2.36"))), Some(HostOs::Wine("8.0".into())), Some(HostOs::Windows)];
        let runs =
            |row| hosts.each_ref().map(|host| check(&cell(row), &Hardware::default(), host.as_ref()).is_ok());
        assert_eq!(runs("cuda: 12, os: windows"), [false, false, false, true]);
        assert_eq!(runs("cuda: 12, os: glibc-2.28"), [true, false, false, false]);
        assert_eq!(runs("cuda: 12"), [true; 4]);
        assert_eq!(runs("cuda: 12, driver: 575"), [true, true, false, false]);
    }

    #[test]
    fn only_a_newer_listed_driver_on_a_data_centre_gpu_gets_the_device() {
        let mode = |row, gpu, version, branch| {
            let layer = DriverLayer { version: v(version), runs_on: Some(vec![branch]) };
            place(&cell(row), &runner(gpu), Some(&layer))
                .map(|placement| (placement.mode.unwrap(), placement.gpus.len()))
                .ok()
        };
        assert_eq!(mode("cuda: 12", "NVIDIA H100 PCIe", "575.57", 570), Some((DriverMode::ForwardCompat, 1)));
        assert_eq!(mode("cuda: 12", "NVIDIA H100 PCIe", "575.57", 535), Some((DriverMode::LoadOnly, 0)));
        assert_eq!(mode("cuda: 12", "NVIDIA H100 PCIe", "550.54", 570), Some((DriverMode::LoadOnly, 0)));
        assert_eq!(
            mode("cuda: 12", "NVIDIA GeForce RTX 4090", "575.57", 570),
            Some((DriverMode::LoadOnly, 0))
        );
        assert_eq!(mode("cuda: 12, gpu: sm_90", "NVIDIA H100 PCIe", "550.54", 570), None);
    }
}
