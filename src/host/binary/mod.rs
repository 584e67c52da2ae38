//! Reads programs and libraries without running them: their format, what they link to, their CUDA
//! and cuDNN versions, and their GPU code. A truncated or corrupt file is an error.

mod description;
mod elf;
mod fatbin;
mod outline;
mod pe;
mod tally;
#[cfg(test)]
mod tests;

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use indexmap::IndexSet;
use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::read::pe::PeFile64;
use object::{FileKind, ReadCache, ReadRef};

use crate::catalog;
use crate::model::{GpuCode, Library, LibraryName, Version};
pub use description::{Binary, FileFormat, Links};
use elf::{Elf32, Elf64};
use outline::{Outline, checked_range, damaged, text};
#[cfg(windows)]
pub use pe::{HOST_ARCHITECTURE, HOST_MACHINE};
use tally::Tally;

/// A file that could not be read as a binary. Its message names the file and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{}", describe_error(.name, .error))]
pub struct ReadError {
    name: String,
    error: io::Error,
}

impl ReadError {
    pub fn new(name: &str, error: io::Error) -> Self {
        Self {
            name: name.to_owned(),
            error,
        }
    }
}

/// Turns an error from reading the binary `name` into a message that says how to fix it.
fn describe_error(name: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            format!("{name} is cut or corrupt: {error}. Download or build it again.")
        }
        io::ErrorKind::Unsupported => {
            format!(
                "cannot inspect {name}: {error}. Name one of those, a wheel, a zip or a folder."
            )
        }
        _ => format!("cannot read {name}: {error}"),
    }
}

/// Whether a file that starts with these bytes has a format that [`read`] knows.
pub fn is_binary(start: &[u8]) -> bool {
    let magics: [&[u8]; 4] = [b"\x7fELF", b"MZ", &object::archive::MAGIC, &fatbin::MAGIC];
    magics.iter().any(|magic| start.starts_with(magic))
}

/// Reads all that the file at `path` says about itself.
pub fn read_file(path: &Path) -> io::Result<Binary> {
    let real_path = dunce::canonicalize(path)?;
    let name = real_path.file_name().unwrap_or_default().to_string_lossy();
    read(open(&real_path)?, &name)
}

/// Reads all that a binary says about itself. `name` is its file name, which may hold a version.
pub fn read(mut source: impl Read + Seek, name: &str) -> io::Result<Binary> {
    let outline = {
        let data = &ReadCache::new(&mut source);
        if data.read_bytes_at(0, 8) == Ok(&object::archive::MAGIC) {
            read_archive(data)?
        } else {
            read_outline(data)?
        }
    };

    let mut tally = Tally::default();
    for range in outline.fatbins {
        fatbin::read(&mut source, range, |entries| tally.add(entries))?;
    }
    let compiler = tally.compiler_version(&mut source);

    let mut binary = outline.binary;
    binary.code.add(&tally.into_code());
    binary.cuda = cuda_version(&binary, name, compiler);
    binary.cudnn = cudnn_version(&binary, name);
    Ok(binary)
}

/// Counts the SASS and PTX in one file. Only headers are read, so a gigabyte takes milliseconds.
pub fn gpu_code(path: &Path) -> io::Result<GpuCode> {
    Ok(read_file(path)?.code)
}

/// Reads only a file's format, processor and links.
pub fn read_links(path: &Path) -> io::Result<Binary> {
    let data = &ReadCache::new(open(path)?);
    match FileKind::parse(data) {
        Ok(FileKind::Elf32) => elf::read_for_loader::<Elf32>(data),
        Ok(FileKind::Elf64) => elf::read_for_loader::<Elf64>(data),
        _ => Ok(read_outline(data)?.binary),
    }
}

/// Returns the version in the version resource of a 64-bit DLL or program.
pub fn file_version(path: &Path) -> Option<Version> {
    let data = ReadCache::new(File::open(path).ok()?);
    pe::file_version(&PeFile64::parse(&data).ok()?)
}

/// Returns an ELF file's processor. Only the first header is read, so the file may be truncated.
pub fn elf_machine(path: &Path) -> io::Result<String> {
    let data = &ReadCache::new(open(path)?);
    elf::read_machine::<Elf64>(data).or_else(|_| elf::read_machine::<Elf32>(data))
}

/// Returns the symbols that an ELF library offers to others.
pub fn exported_symbols(path: &Path) -> Vec<String> {
    symbols(path, true).unwrap_or_default()
}

/// Returns the symbols that an ELF library must get from others.
pub fn imported_symbols(path: &Path) -> Vec<String> {
    symbols(path, false).unwrap_or_default()
}

fn symbols(path: &Path, are_defined: bool) -> Option<Vec<String>> {
    elf::symbols(&ReadCache::new(open(path).ok()?), are_defined)
}

/// Returns the CUDA libraries that a binary names in its string constants, and so may open as it
/// runs.
pub fn library_names_in(path: &Path) -> Vec<String> {
    let Ok(data) = open(path).map(ReadCache::new) else {
        return Vec::new();
    };
    let constants = elf::constants(&data)
        .or_else(|| pe::constants(&data))
        .unwrap_or_default();

    let mut starts: Vec<usize> = memmem::find_iter(constants, b"lib").collect();
    if cfg!(windows) {
        for extension in memmem::find_iter(constants, b".dll") {
            let previous_nul = memchr::memrchr(0, &constants[..extension]);
            starts.push(previous_nul.map_or(0, |nul| nul + 1));
        }
    }
    let names: IndexSet<&str> = starts
        .into_iter()
        .filter_map(|start| library_name_at(constants, start))
        .collect();
    names.into_iter().map(str::to_owned).collect()
}

/// Returns the C string at `start`, if it is the name of a CUDA library and nothing else.
fn library_name_at(constants: &[u8], start: usize) -> Option<&str> {
    // After a printable byte, `start` is in the middle of a longer string, such as a path or a
    // message. That is not a name that the program asks for.
    if start > 0 && (b' '..=b'~').contains(&constants[start - 1]) {
        return None;
    }
    let string = CStr::from_bytes_until_nul(&constants[start..]).ok()?;
    let name = string.to_str().ok()?;
    let is_library = LibraryName::parse(name).is_some() && !name.contains(['/', '\\', ' ', '%']);
    is_library.then_some(name)
}

/// Opens a regular file. Opening a pipe or a device could block for ever.
fn open(path: &Path) -> io::Result<File> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    File::open(path)
}

/// Works out a binary's CUDA release from the runtime that it names, its compiler and its PTX
/// version.
fn cuda_version(binary: &Binary, name: &str, compiler: Option<Version>) -> Option<Version> {
    let from_runtime = version_in_names(Library::Cudart, name, &binary.links).map(|runtime| {
        // Every CUDA 11 calls its runtime `libcudart.so.11.0`, so that gives only the major.
        if runtime.major() == 11 && runtime.precision() == 2 {
            runtime.truncated(1)
        } else {
            runtime.truncated(2)
        }
    });
    let ptx_version = binary.code.ptx_version.as_ref();
    let from_ptx = ptx_version.and_then(catalog::cuda_of_ptx).cloned();
    most_exact(from_runtime, compiler.or(from_ptx))
}

/// Works out a binary's cuDNN release from its version symbol, its version resource, its own name
/// or the names of its dependencies.
fn cudnn_version(binary: &Binary, name: &str) -> Option<Version> {
    if binary.cudnn.is_some() {
        return binary.cudnn.clone();
    }
    if let Some(name) = LibraryName::parse(name)
        && LibraryName::is_cudnn(&name.key)
        && let Some(file_version) = &binary.file_version
        && let Some(release) = name.release_in(file_version)
    {
        return Some(release);
    }
    version_in_names(Library::CUDNN, name, &binary.links)
}

/// Returns the version of `library` that a binary's soname, dependencies or file name give.
fn version_in_names(library: Library, file_name: &str, links: &Links) -> Option<Version> {
    let version_in = |name: &str| {
        let name = LibraryName::parse(name)?;
        let is_part = library == Library::CUDNN && name.cudnn_part().is_some();
        if name.key == library.key() || is_part {
            name.suffix
        } else {
            None
        }
    };
    let from_links = links
        .soname
        .iter()
        .chain(&links.needed)
        .chain(&links.delay_loaded)
        .find_map(|name| version_in(name));
    most_exact(from_links, version_in(file_name))
}

/// Returns `first`, unless it is absent or `second` says the same in more detail.
fn most_exact(first: Option<Version>, second: Option<Version>) -> Option<Version> {
    match (first, second) {
        (Some(first), Some(second))
            if second.starts_with(&first) && second.precision() > first.precision() =>
        {
            Some(second)
        }
        (first, second) => first.or(second),
    }
}

/// Reads the headers of any format but a static library.
fn read_outline<'data>(data: impl ReadRef<'data>) -> io::Result<Outline> {
    let length = data
        .len()
        .map_err(|()| io::Error::other("it cannot be read"))?;
    let start = data.read_bytes_at(0, length.min(8)).unwrap_or_default();
    if start.starts_with(&fatbin::MAGIC) {
        let mut outline = Outline::default();
        outline.binary.format = FileFormat::FatBinary;
        outline.fatbins.push(0..length);
        return Ok(outline);
    }
    match FileKind::parse(data) {
        Ok(FileKind::Elf32) => elf::read::<Elf32>(data),
        Ok(FileKind::Elf64) => elf::read::<Elf64>(data),
        Ok(FileKind::Pe32) => pe::read::<object::pe::ImageNtHeaders32>(data),
        Ok(FileKind::Pe64) => pe::read::<object::pe::ImageNtHeaders64>(data),
        Ok(FileKind::Coff) => pe::read_object::<object::pe::ImageFileHeader>(data),
        Ok(FileKind::CoffBig) => pe::read_object::<object::pe::AnonObjectHeaderBigobj>(data),
        _ if is_binary(start) => Err(damaged("its header is incomplete")),
        _ => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "it is no ELF or PE file, static library or fat binary",
        )),
    }
}

/// Reads a static library, whose GPU code is that of all its objects.
fn read_archive<S: Read + Seek>(data: &ReadCache<S>) -> io::Result<Outline> {
    let archive = ArchiveFile::parse(data).map_err(damaged)?;
    // If whole members are missing from the end, only the symbol index shows it.
    let symbols = archive.symbols().map_err(damaged)?.into_iter().flatten();
    if let Some(last) = symbols.flatten().map(|symbol| symbol.offset().0).max() {
        checked_range(data, (last, 1))?;
    }

    let mut library = Outline::default();
    library.binary.format = FileFormat::StaticLibrary;
    for member in archive.members() {
        let member = member.map_err(damaged)?;
        let range = checked_range(data, member.file_range())?;
        let object = match read_outline(data.range(range.start, range.end - range.start)) {
            Ok(object) => object,
            Err(error) if error.kind() == io::ErrorKind::Unsupported => continue,
            Err(error) => return Err(damaged(format!("{}: {error}", text(member.name())))),
        };
        library.binary.machine = library.binary.machine.or(object.binary.machine);
        for fatbin in object.fatbins {
            let in_library = range.start + fatbin.start..range.start + fatbin.end;
            library.fatbins.push(in_library);
        }
    }
    Ok(library)
}
