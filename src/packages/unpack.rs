//! Unpacks an archive into a folder, and never writes outside that folder.
//!
//! The format is told from the content, so the archive's name does not matter.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use parking_lot::Mutex;
use rayon::iter::{ParallelBridge, ParallelIterator};
use zip::ZipArchive;
use zip::read::ZipFile;

use super::streaming_unzip::{BUFFER_BYTES, StreamingUnzip, write_new_file};
use crate::util::limits::UnpackedSize;
use crate::util::{files, os};

/// A plain tar file has `ustar` at this offset.
const TAR_MAGIC_OFFSET: usize = 257;

type Zip = ZipArchive<BufReader<File>>;

/// Unpacks a wheel, a package of conda or Debian, a zip or a tar archive.
pub fn archive(path: &Path, folder: &Path) -> io::Result<()> {
    downloaded(path, folder, None)
}

/// Like [`archive`], and uses the entries that were inflated during the download.
pub(super) fn downloaded(
    path: &Path,
    folder: &Path,
    streamed: Option<&StreamingUnzip>,
) -> io::Result<()> {
    let mut file = open(path)?;
    let mut start = Vec::new();
    file.by_ref()
        .take(TAR_MAGIC_OFFSET as u64 + 5)
        .read_to_end(&mut start)?;
    file.rewind()?;
    if start.starts_with(b"PK") {
        unpack_zip(ZipArchive::new(file)?, path, folder, streamed)
    } else if start.starts_with(b"!<arch>\ndebian-binary") {
        unpack_deb(&fs::read(path)?, folder)
    } else {
        unpack_compressed_tar(&start, file, folder)
    }
}

/// A `.deb` file is an `ar` archive, one of whose members holds the files to install.
fn unpack_deb(bytes: &[u8], folder: &Path) -> io::Result<()> {
    let archive = ArchiveFile::parse(bytes).map_err(io::Error::other)?;
    let mut members = archive.members().flatten();
    let member = members.find(|member| member.name().starts_with(b"data.tar"));
    let member = member.ok_or(io::Error::other("it has no data.tar"))?;
    let data = member.data(bytes).map_err(io::Error::other)?;
    unpack_compressed_tar(data, data, folder)
}

/// Unpacks a tar archive whose first bytes are `start`.
fn unpack_compressed_tar(start: &[u8], file: impl BufRead, folder: &Path) -> io::Result<()> {
    match start {
        [0x1f, 0x8b, ..] => unpack_tar(flate2::bufread::MultiGzDecoder::new(file), folder),
        [b'B', b'Z', b'h', ..] => unpack_tar(bzip2::bufread::MultiBzDecoder::new(file), folder),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            unpack_tar(lzma_rust2::XzReader::new(file, true), folder)
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => unpack_tar(zstd::Decoder::with_buffer(file)?, folder),
        _ if start.get(TAR_MAGIC_OFFSET..TAR_MAGIC_OFFSET + 5) == Some(b"ustar") => {
            unpack_tar(file, folder)
        }
        _ => Err(io::Error::other(
            "it is no wheel, conda package, zip or tar archive (plain, gzip, bzip2, xz or zstd)",
        )),
    }
}

fn open(path: &Path) -> io::Result<BufReader<File>> {
    Ok(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?))
}

fn unpack_zip(
    mut archive: Zip,
    path: &Path,
    folder: &Path,
    streamed: Option<&StreamingUnzip>,
) -> io::Result<()> {
    UnpackedSize::check_zip(&mut archive)?;
    if let Some(index) = conda_payload(&mut archive) {
        return unpack_tar(zstd::Decoder::new(archive.by_index(index)?)?, folder);
    }
    let Some(files) = independent_files(&mut archive) else {
        // The zip crate's own extraction is slower, but safe for links and odd names.
        return Ok(archive.extract(folder)?);
    };

    // Each thread needs its own reader. Opening one reads the whole directory, so they are reused.
    let idle_readers = Mutex::new(vec![archive]);
    files
        .into_iter()
        .par_bridge()
        .try_for_each(|(index, name)| {
            let idle = idle_readers.lock().pop();
            let mut reader = match idle {
                Some(reader) => reader,
                None => ZipArchive::new(open(path)?)?,
            };
            unpack_zip_entry(reader.by_index(index)?, &folder.join(name), streamed)?;
            idle_readers.lock().push(reader);
            Ok(())
        })
}

/// A `.conda` file is a zip of three entries, one of which is the real archive. Returns that one's
/// index.
fn conda_payload(archive: &mut Zip) -> Option<usize> {
    (0..archive.len().min(3)).find(|index| {
        archive.by_index_raw(*index).is_ok_and(|file| {
            file.name_raw().starts_with(b"pkg-") && file.name_raw().ends_with(b".tar.zst")
        })
    })
}

/// Returns each file's index and path, the largest first, if the files can be unpacked in any
/// order. They cannot if one is a link, leads out of the folder or replaces another.
fn independent_files(archive: &mut Zip) -> Option<Vec<(usize, PathBuf)>> {
    let mut files = Vec::new();
    let mut names = HashSet::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).ok()?;
        let name = entry.enclosed_name()?;
        if entry.is_symlink() || !names.insert(name.to_string_lossy().to_lowercase()) {
            return None;
        }
        if entry.is_file() {
            // Sorting by whole megabytes leaves small files in the archive's order, which is
            // quickest to read.
            files.push((Reverse(entry.size() >> 20), index, name));
        }
    }
    files.sort();
    Some(
        files
            .into_iter()
            .map(|(_, index, name)| (index, name))
            .collect(),
    )
}

fn unpack_zip_entry(
    mut entry: ZipFile<impl Read>,
    to: &Path,
    streamed: Option<&StreamingUnzip>,
) -> io::Result<()> {
    fs::create_dir_all(files::folder_of(to))?;
    let was_inflated = streamed.is_some_and(|streamed| streamed.take(&entry, to));
    if !was_inflated {
        write_new_file(&mut entry, to)?;
    }
    let executable_bits = entry.unix_mode().unwrap_or(0) & 0o111;
    os::set_mode(to, 0o644 | executable_bits)
}

fn unpack_tar(stream: impl Read, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream);
    let mut unpacked = UnpackedSize::default();
    for entry in archive.entries()? {
        let mut entry = entry?;
        unpacked.add(entry.size())?;
        // Folders are created along with their files. The archive's own mode might forbid writing
        // to them.
        if entry.header().entry_type().is_dir() {
            continue;
        }
        if !entry.unpack_in(folder)? {
            return Err(io::Error::other(format!(
                "its entry {} points outside the archive",
                entry.path()?.display()
            )));
        }
    }
    // The compressor's checksum follows the last entry, so the rest must be read too.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Builds a tar archive from names and link targets. Names are written raw, since the builder
    /// refuses bad ones.
    fn tar_of(entries: &[(&str, Option<&Path>)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(0);
            header.set_mode(0o644);
            if let Some(target) = target {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_link_name(target).unwrap();
            }
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn zip_of(name: &str, link: Option<&Path>) -> Vec<u8> {
        let mut writer = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default();
        if let Some(target) = link {
            writer
                .add_symlink("out", target.to_str().unwrap(), options)
                .unwrap();
        }
        writer.start_file(name, options).unwrap();
        writer.finish().unwrap().into_inner()
    }

    fn unpack(bytes: &[u8], parent: &Path) -> io::Result<()> {
        let _ = fs::remove_dir_all(parent.join("inside"));
        fs::create_dir(parent.join("inside"))?;
        fs::write(parent.join("archive"), bytes)?;
        archive(&parent.join("archive"), &parent.join("inside"))
    }

    #[test]
    fn nothing_is_written_outside_the_folder() {
        let parent = tempfile::tempdir().unwrap();
        let parent = parent.path();
        for bytes in [
            tar_of(&[("../escaped", None)]),
            tar_of(&[("out", Some(parent)), ("out/escaped", None)]),
            zip_of("../escaped", None),
            zip_of("out/escaped", Some(parent)),
        ] {
            assert!(unpack(&bytes, parent).is_err());
            assert!(!parent.join("escaped").exists());
        }
    }

    #[test]
    fn compression_is_told_by_content_and_a_cut_stream_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let plain = tar_of(&[("lib/file", None)]);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        let gzip = gzip.finish().unwrap();
        for bytes in [
            &plain,
            &gzip,
            &zstd::encode_all(&plain[..], 1).unwrap(),
            &zip_of("lib/file", None),
        ] {
            unpack(bytes, parent.path()).unwrap();
            assert!(parent.path().join("inside/lib/file").exists());
        }
        assert!(unpack(&gzip[..gzip.len() - 4], parent.path()).is_err());
        assert!(unpack(b"<html>Sign in</html>", parent.path()).is_err());
    }
}
