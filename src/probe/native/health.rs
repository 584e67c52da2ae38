//! Checks that the GPU itself works, so that a broken machine is not blamed on the libraries under
//! test. Using only the driver, one check copies random data to the GPU and back, and another
//! runs a kernel.

use super::reference::Exact;
use super::session::{Need, on_gpu};
use super::tensor::{Element, Format, Shape, Tensor};
use super::tolerance::Arithmetic;
use super::workloads::jit_kernel;
use crate::probe::check::{Check, Stop};

/// The names by which the checks are requested.
pub const NAME: &str = "gpu-health";
pub const KERNEL_NAME: &str = "gpu-kernel";
/// The kernel of `jit-kernel`, as PTX that every driver can compile for every card.
const KERNEL: &str = concat!(include_str!("row_dots.ptx"), "\0");
const SHAPE: Shape = [1, 1, 1, 200_003];

pub fn run(check: &Check) -> Result<(), Stop> {
    on_gpu(check, |session| {
        session.variant("round trip", Need::Required, |rng| {
            let sent = Tensor::signed(SHAPE, Element::F32, rng);
            let on_device = session.device.upload(&sent, Format::BASELINE)?;
            session.verify("copy", &on_device, &Exact::copy_of(&sent), Arithmetic::Copy)?;
            Ok(())
        })
    })
}

pub fn run_kernel(check: &Check) -> Result<(), Stop> {
    on_gpu(check, |session| {
        session.variant("ptx", Need::Required, |rng| {
            jit_kernel::run_image(session, KERNEL.as_bytes(), rng)
        })
    })
}
