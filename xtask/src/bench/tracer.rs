//! The things compared. Each is a prefix for a program's command line.

use std::path::Path;

use crate::workspace;

/// In a prefix, the folder to write to.
const OUT: &str = "{out}";

/// acceltrace's output, in that folder.
pub const TRACE_FILE: &str = "trace.actrace";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Untraced,
    Acceltrace,
    /// The LTTng tracepoints in `bench/lttng`.
    Baseline,
    /// One named on the command line.
    Peer,
}

#[derive(Clone)]
pub struct Tracer {
    pub name: String,
    pub kind: Kind,
    prefix: Vec<String>,
}

impl Tracer {
    pub fn untraced() -> Self {
        Self::new("untraced", Kind::Untraced, &[])
    }

    pub fn acceltrace(executable: &Path) -> Self {
        // Not `--quiet`: the closing summary is part of what a user waits for.
        let trace = format!("{OUT}/{TRACE_FILE}");
        let prefix = [&executable.to_string_lossy(), "record", "-o", &trace, "--"];
        Self::new("acceltrace", Kind::Acceltrace, &prefix)
    }

    /// acceltrace with more options for `record`.
    pub fn with_options(&self, options: &[&str]) -> Self {
        let (mut tracer, end) = (self.clone(), self.prefix.len() - 1);
        tracer.prefix.splice(end..end, options.iter().map(|&option| option.into()));
        tracer
    }

    /// `None` for another tracer, which cannot pause.
    pub fn paused(&self) -> Option<Self> {
        let mut paused = self.clone();
        match self.kind {
            Kind::Untraced => {}
            Kind::Acceltrace => paused.prefix.insert(2, "--paused".into()),
            Kind::Baseline | Kind::Peer => return None,
        }
        Some(paused)
    }

    pub fn baseline(library: &Path) -> Self {
        let script = workspace::root().join("bench/lttng/record.sh");
        let prefix = [&script.to_string_lossy(), &library.to_string_lossy(), OUT];
        Self::new("LTTng baseline", Kind::Baseline, &prefix)
    }

    pub fn parse_peer(text: &str) -> Result<Self, &'static str> {
        let (name, prefix) = text.split_once('=').unwrap_or_default();
        let prefix: Vec<_> = prefix.split_whitespace().collect();
        if name.is_empty() || prefix.is_empty() {
            return Err("expected a name, `=` and a command, as in 'cli=cliloader -ccl'");
        }
        Ok(Self::new(name, Kind::Peer, &prefix))
    }

    fn new(name: &str, kind: Kind, prefix: &[&str]) -> Self {
        Self { name: name.into(), kind, prefix: prefix.iter().map(|&word| word.into()).collect() }
    }

    pub fn prefix(&self, out: &Path) -> Vec<String> {
        self.prefix.iter().map(|word| word.replace(OUT, &out.to_string_lossy())).collect()
    }

    /// Whether we know where its trace goes.
    pub fn writes_to_out(&self) -> bool {
        self.prefix.iter().any(|word| word.contains(OUT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_a_name_and_a_prefix_that_may_itself_hold_equals_signs() {
        let peer = Tracer::parse_peer("my tool=env A=1 tool --dir={out}/x").unwrap();
        assert_eq!(peer.name, "my tool");
        assert_eq!(peer.prefix(Path::new("/a b")), ["env", "A=1", "tool", "--dir=/a b/x"]);
        assert!(["tool", "tool= ", "=tool"].iter().all(|bad| Tracer::parse_peer(bad).is_err()));
    }
}
