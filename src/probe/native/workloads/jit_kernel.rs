//! The built-in workload `jit-kernel`. It compiles a small kernel with the NVRTC under test, runs
//! it both as SASS and as PTX, and compares the results with a reference computed on the CPU.
//!
//! It passes if either form runs, because NVIDIA supports set-ups in which only one does: an NVRTC
//! older than the card makes no SASS for it, and a driver older than NVRTC refuses its PTX.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use rand::rngs::SmallRng;

use crate::model::{Fact, Library, PTX_VARIANT, Status, Version};
use crate::probe::check::{Check, Stop};
use crate::probe::native::ffi::nvrtc::*;
use crate::probe::native::ffi::{Nvrtc, loader, out_parameter};
use crate::probe::native::reference::matrix::row_dots;
use crate::probe::native::session::{Need, Session, on_gpu};
use crate::probe::native::tensor::{Element, Format, Tensor};
use crate::probe::native::tolerance::Arithmetic;

/// A kernel that computes the dot product of each pair of rows, with one block for each row.
const SOURCE: &CStr = cr#"
extern "C" __global__ void row_dots(const float *a, const float *b, float *dots, int columns) {
    __shared__ float partial[64];
    float sum = 0;
    for (int column = threadIdx.x; column < columns; column += 64) {
        sum += a[blockIdx.x * columns + column] * b[blockIdx.x * columns + column];
    }
    partial[threadIdx.x] = sum;
    for (int half = 32; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) dots[blockIdx.x] = partial[0];
}
"#;
const THREADS: u32 = 64;
const ROWS: usize = 37;
const COLUMNS: usize = 150;

/// The targets to fall back on, newest first, if NVRTC does not know the card's own.
const ARCHITECTURES: [u32; 14] = [120, 100, 90, 89, 86, 80, 75, 70, 61, 60, 52, 50, 35, 30];

/// What the kernel is compiled to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Sass,
    Ptx,
}

const FORMS: [(&str, Form); 2] = [("sass", Form::Sass), (PTX_VARIANT, Form::Ptx)];

pub fn run(check: &Check) -> Result<(), Stop> {
    let nvrtc = Nvrtc::open(check)?;
    open_builtins_beside(check.library(Library::Nvrtc)?, &nvrtc.version()?);
    // Without a GPU, the kernel can still be compiled.
    if !check.request.gpu {
        for (name, form) in FORMS {
            match compile_for_first(nvrtc, form, ARCHITECTURES) {
                Ok(_) | Err(Stop::Skip(_)) => {}
                Err(stop) => return Err(stop.in_variant(name)),
            }
        }
    }
    on_gpu(check, |session| run_both_forms(session, nvrtc))
}

/// Runs the kernel as SASS and as PTX. It is enough that one of them can be compiled and loaded.
fn run_both_forms(session: &Session, nvrtc: Nvrtc) -> Result<(), Stop> {
    let mut refusals = Vec::new();
    for (name, form) in FORMS {
        let outcome = session.variant(name, Need::Optional, |rng| {
            run_form(session, nvrtc, form, rng)
        });
        match outcome {
            Err(stop) if stop.status().is_some_and(is_refusal) => refusals.push((name, stop)),
            // A kernel that crashes or gives a wrong result is a fault whatever the other form
            // does.
            outcome => outcome?,
        }
    }

    if session.any_variant_passed() {
        for (name, stop) in &refusals {
            if let Some(status) = stop.status() {
                let text = format!(
                    "kernels compiled at run time do not run as {}: {} gave {}",
                    name.to_uppercase(),
                    status.function,
                    status.name
                );
                session.check.report(Fact::Note { text });
            }
        }
        return Ok(());
    }

    // Neither form ran. Only one refusal can be returned, so an earlier one is reported here.
    let Some((_, last)) = refusals.pop() else {
        return Ok(());
    };
    if let Some((_, Stop::Fault(fault))) = refusals.pop() {
        session.check.report(Fact::from(*fault));
    }
    Err(last)
}

/// Whether a status means that the kernel could not be compiled or loaded.
fn is_refusal(status: &Status) -> bool {
    status.library == Library::Nvrtc || status.function.starts_with("cuModule")
}

/// Compiles the kernel to one form, runs it, and compares its result with the reference.
fn run_form(session: &Session, nvrtc: Nvrtc, form: Form, rng: &mut SmallRng) -> Result<(), Stop> {
    let device = &session.device;
    let native = device.gpu.capability.major() * 10 + device.gpu.capability.minor();
    // The card runs PTX for any older target, but SASS only for one of its own generation.
    let older = ARCHITECTURES
        .into_iter()
        .filter(|&target| target < native && (form == Form::Ptx || target / 10 == native / 10));
    let image = compile_for_first(nvrtc, form, std::iter::once(native).chain(older))?;
    run_image(session, &image, rng)
}

/// Loads the kernel from `image`, which is a whole cubin or PTX that ends in a zero byte. It then
/// runs the kernel, and compares its result with the reference.
pub fn run_image(session: &Session, image: &[u8], rng: &mut SmallRng) -> Result<(), Stop> {
    let device = &session.device;
    // SAFETY: a whole image, and a C string; each call writes one pointer.
    let kernel = unsafe {
        let module = out_parameter(|module| {
            device
                .driver
                .cuModuleLoadData(module, image.as_ptr().cast())
        })?;
        out_parameter(|kernel| {
            device
                .driver
                .cuModuleGetFunction(kernel, module, c"row_dots".as_ptr())
        })?
    };

    let matrix = [1, 1, ROWS, COLUMNS];
    let column = [1, 1, ROWS, 1];
    let format = Format::BASELINE;
    let [host_a, host_b] = [(); 2].map(|()| Tensor::signed(matrix, Element::F32, rng));
    let a = device.upload(&host_a, format)?;
    let b = device.upload(&host_b, format)?;
    let dots = device.poisoned(column, format)?;

    let mut pointers = [
        a.pointer(matrix, format)?,
        b.pointer(matrix, format)?,
        dots.pointer(column, format)?,
    ];
    let mut columns = COLUMNS as c_int;
    let mut arguments: Vec<*mut c_void> = pointers
        .iter_mut()
        .map(|pointer| std::ptr::from_mut(pointer).cast())
        .collect();
    arguments.push((&raw mut columns).cast());
    // SAFETY: the arguments that `SOURCE` declares, and a block of its size for each row.
    let launched = unsafe {
        cudarc::driver::result::launch_kernel(
            kernel.cast(),
            (ROWS as u32, 1, 1),
            (THREADS, 1, 1),
            0,
            null_mut(),
            &mut arguments,
        )
    };
    device.checked("cuLaunchKernel", launched)?;

    let exact = row_dots(&host_a, &host_b);
    session.verify("dots", &dots, &exact, Arithmetic::Direct(Element::F32))?;
    Ok(())
}

/// Opens `libnvrtc-builtins` from the folder of `nvrtc`, as frameworks do. NVRTC asks for it by
/// bare name, which does not find it in a wheel's folder.
fn open_builtins_beside(nvrtc: &str, version: &Version) {
    if let Some((folder, _)) = nvrtc.rsplit_once('/') {
        // If that folder lacks the file, NVRTC's own search may still find one.
        let _ = loader::open(&format!("{folder}/libnvrtc-builtins.so.{version}"));
    }
}

/// Compiles the kernel for the first of `targets` that NVRTC knows. If it knows none, returns its
/// error for the last.
fn compile_for_first(
    nvrtc: Nvrtc,
    form: Form,
    targets: impl IntoIterator<Item = u32>,
) -> Result<Vec<u8>, Stop> {
    if form == Form::Sass && nvrtc.version()? < Version::new(&[11, 1]) {
        return Err(Stop::Skip("NVRTC makes SASS from 11.1 on".into()));
    }
    let mut outcome = Err(Stop::Skip("there is no target to compile for".into()));
    for target in targets {
        outcome = Program::new(nvrtc)?.compile(form, target);
        if !outcome.as_ref().is_err_and(is_unknown_target) {
            break;
        }
    }
    outcome
}

fn is_unknown_target(stop: &Stop) -> bool {
    stop.status()
        .is_some_and(|status| status.code == NVRTC_ERROR_INVALID_OPTION)
}

/// An NVRTC program that holds [`SOURCE`], and is destroyed on drop.
struct Program {
    nvrtc: Nvrtc,
    raw: nvrtcProgram,
}

type GetSize = unsafe fn(&Nvrtc, nvrtcProgram, *mut usize) -> Result<(), Stop>;
type GetContent = unsafe fn(&Nvrtc, nvrtcProgram, *mut c_char) -> Result<(), Stop>;

impl Program {
    fn new(nvrtc: Nvrtc) -> Result<Self, Stop> {
        // SAFETY: C strings, and no headers.
        let create = |raw| unsafe {
            nvrtc.nvrtcCreateProgram(
                raw,
                SOURCE.as_ptr(),
                c"row_dots.cu".as_ptr(),
                0,
                null(),
                null(),
            )
        };
        Ok(Self {
            nvrtc,
            raw: out_parameter(create)?,
        })
    }

    /// Compiles the program and returns its image. If that fails, NVRTC's log is printed.
    fn compile(self, form: Form, target: u32) -> Result<Vec<u8>, Stop> {
        let target = match form {
            Form::Sass => format!("sm_{target}"),
            Form::Ptx => format!("compute_{target}"),
        };
        let option = CString::new(format!("--gpu-architecture={target}")).unwrap_or_default();
        // SAFETY: one C string.
        let compiled = unsafe {
            self.nvrtc
                .nvrtcCompileProgram(self.raw, 1, &option.as_ptr())
        };
        if compiled
            .as_ref()
            .is_err_and(|stop| !is_unknown_target(stop))
        {
            let log = self
                .output(Nvrtc::nvrtcGetProgramLogSize, Nvrtc::nvrtcGetProgramLog)
                .unwrap_or_default();
            println!("{}", String::from_utf8_lossy(&log).trim_end_matches('\0'));
        }
        compiled?;
        println!("compiled for {target}");
        match form {
            Form::Sass => self.output(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN),
            Form::Ptx => self.output(Nvrtc::nvrtcGetPTXSize, Nvrtc::nvrtcGetPTX),
        }
    }

    /// Fetches a log or an image through NVRTC's pair of functions for it.
    fn output(&self, size: GetSize, content: GetContent) -> Result<Vec<u8>, Stop> {
        // SAFETY: `content` writes as many bytes as `size` announces. One more keeps text
        // terminated.
        unsafe {
            let mut bytes =
                vec![0_u8; out_parameter(|bytes| size(&self.nvrtc, self.raw, bytes))? + 1];
            content(&self.nvrtc, self.raw, bytes.as_mut_ptr().cast())?;
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: ours, and destroyed once.
        let _ = unsafe { self.nvrtc.nvrtcDestroyProgram(&mut self.raw) };
    }
}
