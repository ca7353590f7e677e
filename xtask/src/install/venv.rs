//! Python virtual environments, which is also how most vendors' runtimes are had without root.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{apt, stamp};
use crate::command::CommandExt;
use crate::workspace;

/// Lives in `target/runtimes/NAME`, where the tests look for it.
pub struct Venv {
    pub name: &'static str,
    pub requirements: &'static [&'static str],
}

impl Venv {
    pub fn install(&self) -> Result<()> {
        let folder = self.folder();
        // Its Python is a link, which dangles once the system's has been replaced.
        if !self.python().exists() {
            stamp::forget(&folder);
        }
        stamp::fill_once(&folder, &self.requirements.join("\n"), || {
            apt::install(&["python3-venv"])?;
            eprintln!("Installing in {}: {}", folder.display(), self.requirements.join(", "));
            Command::new("python3").args(["-m", "venv"]).arg(&folder).run()?;
            self.pip("install").args(self.requirements).run()
        })
    }

    /// Runs an installed module. Unlike the scripts in `bin/`, this survives moving the checkout.
    pub fn module(&self, name: &str) -> Command {
        let mut python = Command::new(self.python());
        python.args(["-m", name]);
        python
    }

    pub fn pip(&self, action: &str) -> Command {
        let mut pip = self.module("pip");
        pip.args([action, "--disable-pip-version-check", "--only-binary=:all:"]);
        pip
    }

    pub fn site_packages(&self) -> Result<PathBuf> {
        let ask = "import sysconfig; print(sysconfig.get_path('platlib'))";
        Ok(Command::new(self.python()).args(["-c", ask]).read()?.trim_end().into())
    }

    pub fn folder(&self) -> PathBuf {
        workspace::target("runtimes").join(self.name)
    }

    pub fn python(&self) -> PathBuf {
        self.folder().join("bin/python")
    }
}
