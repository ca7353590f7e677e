//! Headers from one pinned Debian package, which is unpacked and never installed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::stamp;
use crate::command::CommandExt;

/// The mirror in `DEBIAN_MIRROR`, or else the one that this machine's apt uses.
pub fn mirror() -> Result<String> {
    if let Ok(chosen) = std::env::var("DEBIAN_MIRROR") {
        return Ok(chosen);
    }
    let list = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
    let mirrors = Command::new("apt-get").args(list).read()?;
    let mut mirrors = mirrors.lines().map(|mirror| mirror.trim_end_matches('/'));
    let mirror = mirrors.find(|mirror| mirror.ends_with("/debian"));
    Ok(mirror.context("apt has no mirror of Debian. Set DEBIAN_MIRROR to one")?.into())
}

pub struct DebHeaders {
    /// Its path in Debian's pool.
    pub package: &'static str,
    pub sha256: &'static str,
    /// The folder in it that is kept.
    pub inside: &'static str,
}

impl DebHeaders {
    pub fn install(&self, folder: &Path) -> Result<()> {
        stamp::fill_once(folder, self.sha256, || {
            eprintln!("Unpacking into {}: {}", folder.display(), self.package);
            let download = folder.join("download");
            fs::create_dir(&download)?;
            let package = download.join("package.deb");
            let address = format!("{}/pool/{}", mirror()?, self.package);
            Command::new("/usr/lib/apt/apt-helper")
                .args(["-o", "APT::Sandbox::User=root", "download-file", &address])
                .arg(&package)
                .arg(format!("SHA256:{}", self.sha256))
                .run()
                .with_context(|| format!("cannot get Debian's {} with apt", self.package))?;
            Command::new("dpkg-deb").arg("--extract").arg(&package).arg(&download).run()?;
            for entry in fs::read_dir(download.join(self.inside))? {
                let entry = entry?;
                fs::rename(entry.path(), folder.join(entry.file_name()))?;
            }
            Ok(fs::remove_dir_all(download)?)
        })
    }
}
