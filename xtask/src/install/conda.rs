//! Environments of conda-forge's packages, for what PyPI lacks, such as a vendor's compiler.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::stamp;
use crate::command::{CommandExt, is_on_path};
use crate::workspace;

/// Lives in `target/runtimes/NAME`, where the tests look for it.
pub struct Conda {
    pub name: &'static str,
    pub packages: &'static [&'static str],
}

impl Conda {
    pub fn install(&self) -> Result<()> {
        let (folder, packages) = (self.folder(), self.packages.join(" "));
        stamp::fill_once(&folder, &packages, || {
            ensure!(
                is_on_path("micromamba"),
                "installing {packages} from conda-forge needs `micromamba`, which is not on PATH. \
                 It is a single file that needs no root: follow the installation page of the \
                 Mamba project's manual, or run `conda install -c conda-forge micromamba`"
            );
            eprintln!("Installing in {}: {packages}", folder.display());
            // It refuses a folder that exists and is no environment.
            std::fs::remove_dir(&folder)?;
            let mut create = Command::new("micromamba");
            create.args(["create", "--yes", "--quiet", "--override-channels"]);
            create.args(["--channel", "conda-forge", "--prefix"]).arg(&folder);
            create.args(self.packages).run()
        })
    }

    pub fn folder(&self) -> PathBuf {
        workspace::target("runtimes").join(self.name)
    }
}
