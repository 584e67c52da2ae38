//! Finds the user-mode drivers in Debian's non-free packages, which has older branches than
//! conda-forge. apt reads the lists, in a folder of their own, and checks Debian's signatures.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use url::Url;

use super::package::{Package, PackageSource};
use crate::model::{Error, Platform};

const MIRROR_VARIABLE: &str = "KNOWNGOOD_DEBIAN_MIRROR";
/// Between them, these releases have the branches 470, 525, 535 and 550.
const SUITES: [&str; 2] = ["bookworm", "trixie"];
/// The releases by which a source of apt's is known to be Debian and not, say, Ubuntu.
const RELEASES: [&str; 7] = [
    "bullseye",
    "bookworm",
    "trixie",
    "forky",
    "oldstable",
    "stable",
    "testing",
];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// The packages of `libcuda` and of the two compilers that it opens, as a pattern of apt's.
const DRIVER_PACKAGES: &str = r#"?name("^lib(cuda1|nvidia-.*(cuda1|ptxjitcompiler1|nvvm4))$")"#;

/// Returns the mirror that `KNOWNGOOD_DEBIAN_MIRROR` or apt's settings name. It ends in a slash.
pub fn mirror() -> Result<Url, Error> {
    let named = env::var(MIRROR_VARIABLE).ok().filter(|it| !it.is_empty());
    let Some(url) = named.or_else(mirror_of_apt) else {
        return Err(Error::Untested(format!(
            "Drivers this old come from Debian, and apt's settings name no mirror of it. Set {MIRROR_VARIABLE} to one."
        )));
    };
    Url::parse(&format!("{}/", url.trim().trim_end_matches('/'))).map_err(|error| {
        Error::Input(format!(
            "The Debian mirror is no address ({error}); check {MIRROR_VARIABLE}."
        ))
    })
}

fn mirror_of_apt() -> Option<String> {
    let mut list = Command::new("apt-get");
    list.args(["indextargets", "--no-release-info", "Component: main"])
        .args(["--format", "$(RELEASE) $(REPO_URI)"]);
    let listed = output(&mut list).ok()?;
    // Other publishers use Debian's names for their suites, but have no `-updates` beside them.
    listed.lines().find_map(|line| {
        let (suite, url) = line.split_once("-updates ")?;
        (RELEASES.contains(&suite) && url.starts_with("http")).then(|| url.to_owned())
    })
}

/// Returns the packages of every driver. apt keeps its lists in `folder`.
pub fn driver_packages(folder: &Path, platform: Platform) -> Result<Vec<Package>, Error> {
    let mirror = mirror()?;
    if !Path::new(KEYRING).is_file() {
        return Err(Error::Untested(
            "Drivers this old come from Debian. Install apt and debian-archive-keyring to look them up."
                .into(),
        ));
    }
    let records = read_lists(folder, &mirror, platform.arch.debian_name())
        .map_err(Error::while_trying("read Debian's list of packages"))?;
    Ok(records.split("\n\n").filter_map(parse_record).collect())
}

fn read_lists(folder: &Path, mirror: &Url, arch: &str) -> io::Result<String> {
    let sources =
        SUITES.map(|suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} non-free\n"));
    fs::write(folder.join("sources.list"), sources.concat())?;
    fs::create_dir_all(folder.join("lists/partial"))?;
    let place = folder.display();
    // The machine's proxies and logins apply. Its hooks, which update the desktop's caches, do not.
    let settings = format!(
        r#"Dir::Etc::SourceList "{place}/sources.list"; Dir::Etc::SourceParts "-";
Dir::State::Lists "{place}/lists"; Dir::State::status "/dev/null"; Dir::Cache "{place}";
APT::Architecture "{arch}";
#clear APT::Architectures;
APT::Architectures:: "{arch}";
#clear APT::Update;
"#
    );
    let file = folder.join("apt.conf");
    fs::write(&file, settings)?;

    let run = |program, arguments: &[&str]| {
        output(Command::new(program).arg("-c").arg(&file).args(arguments))
    };
    run("apt-get", &["update", "--quiet=2", "--error-on=any"])?;
    run("apt-cache", &["show", DRIVER_PACKAGES])
}

fn output(command: &mut Command) -> io::Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        let error = messages.lines().find(|line| line.starts_with("E:"));
        return Err(io::Error::other(error.unwrap_or(&messages).to_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn parse_record(record: &str) -> Option<Package> {
    let fields: HashMap<&str, &str> = record
        .lines()
        .filter_map(|it| it.split_once(": "))
        .collect();
    let field = |name| fields.get(name).map(|value| (*value).to_owned());
    Some(Package {
        source: PackageSource::Debian,
        name: field("Package")?,
        version: field("Version")?,
        file: field("Filename")?,
        sha256: field("SHA256")?,
        size: field("Size")?.parse().ok(),
        url: None,
    })
}
