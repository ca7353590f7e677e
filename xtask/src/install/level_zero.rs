//! Level Zero's headers. No wheel has them and stable distributions have old ones, so they come from
//! a suite that keeps only its latest release.
//!
//! The test programs take any release. The generator takes only the headers that it last ran on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::deb::{Mirror, private_apt};
use super::{Headers, stamp};
use crate::command::CommandExt;
use crate::workspace;

/// Tried first, for as long as Debian's pool has it.
const PACKAGE: &str = "main/l/level-zero/libze-dev_1.32.0-1_amd64.deb";
const PACKAGE_SHA256: &str = "46683fdb7a9c619941a5e665b424e8dca69d9870e4f49424a73ddc18653f1111";
/// Of the generator's headers, one after the other. Several releases may have the same.
const HEADERS_SHA256: &str = "8934e92588baeb07e6fb629a0bd8fc2dbd40cb1dc10ffe17fcc5e6212388876e";

/// Says whether the generator has its headers. If not, that has been said loudly.
pub fn for_generator() -> Result<bool> {
    let folder = Headers::root().join("level_zero");
    install(&folder, HEADERS_SHA256)?;
    let sum = "cat ze_api.h zer_api.h zes_api.h zet_api.h | sha256sum";
    let sum = Command::new("sh").args(["-c", sum]).current_dir(&folder).read()?;
    let found = sum.split(' ').next().unwrap_or_default();
    if found != HEADERS_SHA256 {
        eprintln!(
            "\nWARNING: LEVEL ZERO'S GENERATED CODE IS SKIPPED. The mirror has other headers than it \
             was made from. To move to them, set HEADERS_SHA256 in {} to {found}\n",
            file!()
        );
    }
    Ok(found == HEADERS_SHA256)
}

/// Returns their folder.
pub fn for_programs() -> Result<PathBuf> {
    let folder = workspace::target("runtimes").join("ze-headers");
    install(&folder, PACKAGE_SHA256).map(|()| folder)
}

fn install(folder: &Path, recipe: &str) -> Result<()> {
    stamp::fill_once(folder, recipe, || {
        eprintln!("Unpacking into {}: Level Zero's headers", folder.display());
        let (mirror, work) = (Mirror::find()?, folder.join("download"));
        fs::create_dir(&work)?;
        let package = pinned(&mirror, &work).or_else(|_| {
            eprintln!("The mirror does not have {PACKAGE}; taking its latest release");
            latest(&mirror, &work).context("cannot get a recent libze-dev with apt")
        })?;
        Command::new("dpkg-deb").arg("--extract").arg(package).arg(&work).run()?;
        for entry in fs::read_dir(work.join("usr/include/level_zero"))? {
            let entry = entry?;
            fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(fs::remove_dir_all(work)?)
    })
}

fn pinned(mirror: &Mirror, work: &Path) -> Result<PathBuf> {
    let (address, package) = (format!("{}/pool/{PACKAGE}", mirror.0), work.join("pinned"));
    Command::new("/usr/lib/apt/apt-helper")
        .args(["-o", "APT::Sandbox::User=root", "download-file", &address])
        .arg(&package)
        .arg(format!("SHA256:{PACKAGE_SHA256}"))
        .run()?;
    Ok(package)
}

/// The archive's signature vouches for it.
fn latest(mirror: &Mirror, work: &Path) -> Result<PathBuf> {
    let source = format!("deb [arch=amd64 target=Packages] {} {}", mirror.0, mirror.newest_suite());
    private_apt(work, &source)?.args(["download", "libze-dev"]).run()?;
    let mut files = fs::read_dir(work)?.flatten().map(|entry| entry.path());
    files.find(|path| path.extension().is_some_and(|it| it == "deb")).context("apt got nothing")
}
