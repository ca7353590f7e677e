//! Level Zero's headers, which no wheel has and Debian 12 has only for version 1.4 of the API.

use std::path::PathBuf;

use anyhow::Result;

use super::Headers;
use super::deb::DebHeaders;
use crate::workspace;

const HEADERS: DebHeaders = DebHeaders {
    package: "main/l/level-zero/libze-dev_1.32.0-1_amd64.deb",
    sha256: "46683fdb7a9c619941a5e665b424e8dca69d9870e4f49424a73ddc18653f1111",
    inside: "usr/include/level_zero",
};

pub fn for_generator() -> Result<()> {
    HEADERS.install(&Headers::root().join("level_zero"))
}

/// Returns their folder.
pub fn for_programs() -> Result<PathBuf> {
    let folder = workspace::target("runtimes").join("ze-headers");
    HEADERS.install(&folder).map(|()| folder)
}
