//! Headers from one pinned Debian package, which is unpacked and never installed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::stamp;
use crate::command::CommandExt;

pub struct DebHeaders {
    /// Its path in Debian's pool.
    pub package: &'static str,
    pub sha256: &'static str,
    /// By which Debian's snapshots know it, once a newer version has replaced it in the pool.
    pub sha1: &'static str,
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
            let fetch = |address: String| {
                let mut helper = Command::new("/usr/lib/apt/apt-helper");
                helper.args(["-o", "APT::Sandbox::User=root", "download-file", &address]);
                helper.arg(&package).arg(format!("SHA256:{}", self.sha256)).run()
            };
            fetch(format!("http://deb.debian.org/debian/pool/{}", self.package))
                .or_else(|_| fetch(format!("http://snapshot.debian.org/file/{}", self.sha1)))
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
