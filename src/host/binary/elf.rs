//! Reads ELF files: Linux's programs, libraries and objects, and NVIDIA's cubins.

use std::ffi::CStr;
use std::io;
use std::ops::Range;

use object::elf;
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadCache, ReadRef};

use super::description::{Binary, FileFormat, Links};
use super::outline::{Outline, checked_range, damaged, text};
use crate::model::{LibraryName, Reach, Target, Version};

pub type Elf32 = elf::FileHeader32<Endianness>;
pub type Elf64 = elf::FileHeader64<Endianness>;

const EM_CUDA: u16 = 190;
/// The `EI_OSABI` of cubins from before Blackwell, whose header has another layout.
const OLD_CUDA_ABI: u8 = 51;

/// Reads an ELF file's headers, and checks that the file is as long as they say.
pub fn read<'data, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'data>,
) -> io::Result<Outline> {
    let mut binary = read_for_loader::<Elf>(data)?;
    let header = Elf::parse(data).map_err(damaged)?;
    let endian = header.endian().map_err(damaged)?;
    let table_size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    checked_range(data, (header.e_shoff(endian).into(), table_size))?;
    let sections = header.sections(endian, data).map_err(damaged)?;

    let mut fatbins = Vec::new();
    if header.e_machine(endian) == EM_CUDA {
        let target = cubin_target(header.e_ident().os_abi, header.e_flags(endian));
        binary.format = FileFormat::Cubin;
        binary.code.sass.insert(target, 1);
    } else {
        fatbins = fatbin_ranges(&sections, endian, data)?;
    }

    let symbol_versions = needed_versions(&sections, endian, data).map_err(damaged)?;
    binary.glibc = newest_version(&symbol_versions, "GLIBC_");
    binary.glibcxx = newest_version(&symbol_versions, "GLIBCXX_");

    let name = binary.links.soname.as_deref().and_then(LibraryName::parse);
    if name.is_some_and(|name| name.cudnn_part().is_some()) {
        binary.cudnn = cudnn_release(&sections, endian, data);
    }
    Ok(Outline { binary, fatbins })
}

/// Returns the byte ranges of the sections that hold fat binaries.
fn fatbin_ranges<'data, Elf: FileHeader, R: ReadRef<'data>>(
    sections: &SectionTable<'data, Elf, R>,
    endian: Elf::Endian,
    data: R,
) -> io::Result<Vec<Range<u64>>> {
    let mut linked = Vec::new();
    let mut relocatable = Vec::new();
    for section in sections.iter() {
        let Some(range) = section.file_range(endian) else {
            continue;
        };
        let range = checked_range(data, range)?;
        match sections.section_name(endian, section).map_err(damaged)? {
            b".nv_fatbin" => linked.push(range),
            b"__nv_relfatbin" => relocatable.push(range),
            _ => {}
        }
    }
    // After device linking, the linked section also holds what was made of the relocatable code.
    Ok(if linked.is_empty() {
        relocatable
    } else {
        linked
    })
}

/// Reads a file's links from its segments, as the loader does. Section headers may be stripped or
/// stale.
fn read_links<'data, Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    data: impl ReadRef<'data>,
) -> io::Result<Links> {
    let endian = header.endian().map_err(damaged)?;
    let segments = header.program_headers(endian, data).map_err(damaged)?;
    let mut links = Links::default();
    let mut entries: &[Elf::Dyn] = &[];
    for segment in segments {
        // A file of debugging symbols keeps these headers without their content.
        if checked_range(data, segment.file_range(endian))?.is_empty() {
            continue;
        }
        if let Ok(Some(interpreter)) = segment.interpreter(endian, data) {
            links.interpreter.get_or_insert(text(interpreter));
        }
        if let Some(dynamic) = segment.dynamic(endian, data).map_err(damaged)? {
            entries = dynamic;
        }
    }

    let entries: Vec<(u32, u64)> = entries
        .iter()
        .filter_map(|entry| Some((entry.tag32(endian)?, entry.d_val(endian).into())))
        .take_while(|(tag, _)| *tag != elf::DT_NULL)
        .collect();
    let string_table = entries
        .iter()
        .find(|(tag, _)| *tag == elf::DT_STRTAB)
        .and_then(|(_, address)| range_from_address::<Elf>(segments, endian, *address));
    let string = |offset| {
        let table = string_table.as_ref();
        table
            .and_then(|table| string_at(data, table, offset))
            .ok_or_else(|| damaged("a name in its dynamic section is unreadable"))
    };

    for (tag, value) in entries {
        match tag {
            elf::DT_SONAME => links.soname = Some(string(value)?),
            elf::DT_NEEDED => links.needed.push(string(value)?),
            elf::DT_RPATH => links.rpath = split_search_path(&string(value)?),
            elf::DT_RUNPATH => links.runpath = split_search_path(&string(value)?),
            elf::DT_FLAGS_1 => links.nodefaultlib |= value & u64::from(elf::DF_1_NODEFLIB) != 0,
            elf::DT_AUDIT | elf::DT_DEPAUDIT => links.is_audited = true,
            _ => {}
        }
    }
    Ok(links)
}

/// Returns the bytes of the file from the virtual `address` to the end of the segment that holds
/// it.
fn range_from_address<Elf: FileHeader>(
    segments: &[Elf::ProgramHeader],
    endian: Elf::Endian,
    address: u64,
) -> Option<Range<u64>> {
    for segment in segments {
        let (start, size) = segment.file_range(endian);
        if segment.p_type(endian) == elf::PT_LOAD
            && let Some(offset) = address.checked_sub(segment.p_vaddr(endian).into())
            && offset < size
        {
            return Some(start + offset..start + size);
        }
    }
    None
}

/// Reads the C string at `offset` in a string table. It reads growing pieces, because Bazel and
/// Spack write search paths that are longer than `ReadCache` allows a string to be.
fn string_at<'data>(data: impl ReadRef<'data>, table: &Range<u64>, offset: u64) -> Option<String> {
    let start = table.start.checked_add(offset)?;
    let available = table.end.checked_sub(start)?;
    for size in [1 << 8, 1 << 14, 1 << 20] {
        let bytes = data.read_bytes_at(start, available.min(size)).ok()?;
        if let Ok(string) = CStr::from_bytes_until_nul(bytes) {
            return Some(text(string.to_bytes()));
        }
    }
    None
}

fn split_search_path(path: &str) -> Vec<String> {
    path.split(':').map(str::to_owned).collect()
}

/// Returns the newest of the symbol versions that start with `prefix`.
fn newest_version(symbol_versions: &[String], prefix: &str) -> Option<Version> {
    symbol_versions
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.parse().ok())
        .max()
}

/// Returns the symbol versions that a file cannot load without, such as `GLIBC_2.27`.
fn needed_versions<'data, Elf: FileHeader, R: ReadRef<'data>>(
    sections: &SectionTable<'data, Elf, R>,
    endian: Elf::Endian,
    data: R,
) -> object::Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some((mut files, link)) = sections.gnu_verneed(endian, data)? {
        let strings: StringTable<R> = sections.strings(endian, data, link)?;
        while let Some((_, mut versions)) = files.next()? {
            while let Some(version) = versions.next()? {
                if version.vna_flags.get(endian) & elf::VER_FLG_WEAK == 0 {
                    names.push(text(version.name(endian, strings)?));
                }
                // An offset of 0 marks the last entry. Going by a corrupt count alone would read
                // that entry again and again.
                if version.vna_next.get(endian) == 0 {
                    break;
                }
            }
        }
    }
    Ok(names)
}

/// Reads the release of a cuDNN sub-library, such as `libcudnn_ops.so.9`. In cuDNN 8 and 9, the
/// sub-libraries that check each other's release export it in a variable such as
/// `cudnn_ops_infer_version`.
fn cudnn_release<'data, Elf: FileHeader, R: ReadRef<'data>>(
    sections: &SectionTable<'data, Elf, R>,
    endian: Elf::Endian,
    data: R,
) -> Option<Version> {
    let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
    let (index, symbol) = symbols.enumerate().find(|(_, symbol)| {
        symbol.st_type() == elf::STT_OBJECT
            && symbol.st_size(endian).into() == 4
            && !symbol.is_undefined(endian)
            && symbols
                .symbol_name(endian, symbol)
                .is_ok_and(|name| name.starts_with(b"cudnn_") && name.ends_with(b"_version"))
    })?;

    let section_index = symbols.symbol_section(endian, symbol, index).ok()??;
    let section = sections.section(section_index).ok()?;
    let (section_start, _) = section.file_range(endian)?;
    let address: u64 = symbol.st_value(endian).into();
    let offset = address.checked_sub(section.sh_addr(endian).into())?;
    let value = data
        .read_bytes_at(section_start.checked_add(offset)?, 4)
        .ok()?;
    // The variable holds one number in each byte. An unlikely major means some other encoding.
    match *value {
        [patch, minor, major @ 8..=20, 0] => {
            Some(Version::new(&[major, minor, patch].map(u32::from)))
        }
        _ => None,
    }
}

/// Returns the architecture that a cubin is for, from its header's `EI_OSABI` and `e_flags`.
fn cubin_target(abi: u8, flags: u32) -> Target {
    // The two layouts differ in which byte holds the SM number, and in which bit marks a target
    // that ends in `a`, such as `sm_90a`.
    let (shift, exact_flag) = if abi == OLD_CUDA_ABI {
        (0, 0x800)
    } else {
        (8, 0x8)
    };
    let reach = if flags & exact_flag == 0 {
        Reach::Plain
    } else {
        Reach::Exact
    };
    Target {
        number: (flags >> shift) & 0xFF,
        reach,
    }
}

/// Returns the CUDA release that compiled a cubin, from its first bytes. Only cubins from before
/// Blackwell record it: their `e_version` is 118 for CUDA 11.8.
pub fn cubin_compiler(start: &[u8]) -> Option<Version> {
    let data = ReadCache::new(io::Cursor::new(start));
    let header = Elf64::parse(&data).ok()?;
    let endian = header.endian().ok()?;
    let number = header.e_version(endian);
    let is_old_cubin =
        header.e_machine(endian) == EM_CUDA && header.e_ident().os_abi == OLD_CUDA_ABI;
    // A number outside CUDA 5.0 to 19.9, such as ELF's usual 1, is not a release.
    (is_old_cubin && (50..200).contains(&number)).then(|| Version::new(&[number / 10, number % 10]))
}

/// Reads only what the dynamic loader looks at: the file's processor and its links.
pub fn read_for_loader<'data, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'data>,
) -> io::Result<Binary> {
    let links = read_links(Elf::parse(data).map_err(damaged)?, data)?;
    Ok(Binary {
        format: FileFormat::Elf,
        machine: Some(read_machine::<Elf>(data)?),
        links,
        ..Binary::default()
    })
}

/// Returns the name of the processor that a file is for.
pub fn read_machine<'data, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'data>,
) -> io::Result<String> {
    let header = Elf::parse(data).map_err(damaged)?;
    Ok(machine_name(header, header.endian().map_err(damaged)?))
}

/// Returns the names of the dynamic symbols that a file defines, or else those that it cannot load
/// without.
pub fn symbols<'data>(data: impl ReadRef<'data>, are_defined: bool) -> Option<Vec<String>> {
    let header = Elf64::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let table = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
    // The names are read in one piece, since a framework has some hundred thousand.
    let names = sections
        .section(table.string_section())
        .ok()?
        .data(endian, data)
        .ok()?;
    let wanted = table.iter().filter(|symbol| {
        if symbol.is_undefined(endian) {
            !are_defined && !symbol.is_weak()
        } else {
            are_defined
        }
    });
    let name = |symbol: &elf::Sym64<Endianness>| {
        let start = names.get(symbol.st_name(endian) as usize..)?;
        Some(text(CStr::from_bytes_until_nul(start).ok()?.to_bytes()))
    };
    Some(wanted.filter_map(name).collect())
}

/// Returns the content of `.rodata`, where a program keeps its string constants.
pub fn constants<'data>(data: impl ReadRef<'data>) -> Option<&'data [u8]> {
    let header = Elf64::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let (_, section) = sections.section_by_name(endian, b".rodata")?;
    section.data(endian, data).ok()
}

fn machine_name<Elf: FileHeader>(header: &Elf, endian: Elf::Endian) -> String {
    match header.e_machine(endian) {
        elf::EM_X86_64 if !header.is_class_64() => "x32".into(),
        elf::EM_X86_64 => "x86-64".into(),
        elf::EM_386 => "x86".into(),
        elf::EM_AARCH64 => "arm64".into(),
        elf::EM_PPC64 => "ppc64".into(),
        EM_CUDA => "NVIDIA GPU".into(),
        other => format!("machine {other}"),
    }
}
