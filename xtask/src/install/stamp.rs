//! Telling a finished install from an interrupted or outdated one.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

use crate::workspace::empty_folder;

const STAMP: &str = ".installed";

/// Empties `folder` and calls `fill`, unless it was already filled to the end from this `recipe`.
pub fn fill_once(folder: &Path, recipe: &str, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    // Held until we return: a second xtask waits, and does not empty what the first is filling.
    let _lock = lock(folder).with_context(|| format!("cannot lock {}", folder.display()))?;
    let stamp = folder.join(STAMP);
    if fs::read_to_string(&stamp).is_ok_and(|found| found == recipe) {
        return Ok(());
    }
    forget(folder);
    empty_folder(folder)?;
    fill()?;
    fs::write(&stamp, recipe).with_context(|| format!("cannot write {}", stamp.display()))
}

/// Marks `folder` as unfinished.
pub fn forget(folder: &Path) {
    // Usually there is no stamp; one that cannot be removed fails `empty_folder` with the reason.
    let _ = fs::remove_file(folder.join(STAMP));
}

fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder.parent().context("it has no parent")?)?;
    let file = File::create(folder.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn only_a_finished_install_of_the_same_recipe_is_kept() -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path().join("venv");
        let has = |name| folder.join(name).exists();
        let write = |name| Ok(fs::write(folder.join(name), "")?);

        assert!(fill_once(&folder, "1", || write("half").and_then(|()| bail!("cut"))).is_err());
        fill_once(&folder, "1", || write("first"))?;
        assert!(has("first") && !has("half"));

        fill_once(&folder, "1", || bail!("installed twice"))?;

        fill_once(&folder, "2", || write("second"))?;
        assert!(has("second") && !has("first"));
        Ok(())
    }
}
