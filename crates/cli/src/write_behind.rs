//! Writes on a thread of its own. The kernel takes as long to store a timeline as one core takes to
//! lay it out.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

const BUFFER: usize = 1 << 19;
const WAITING: usize = 4;

pub struct WriteBehind {
    buffer: Vec<u8>,
    full: SyncSender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
}

/// All that `fill` writes has reached `out` when this returns.
pub fn write_behind<T>(
    mut out: impl Write + Send,
    fill: impl FnOnce(&mut WriteBehind) -> io::Result<T>,
) -> io::Result<T> {
    let ((full, to_write), (written, emptied)) = (sync_channel::<Vec<u8>>(WAITING), channel());
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            for mut buffer in to_write {
                out.write_all(&buffer)?;
                buffer.clear();
                let _ = written.send(buffer);
            }
            out.flush()
        });
        let mut stream = WriteBehind { buffer: Vec::new(), full, emptied };
        let made = fill(&mut stream).and_then(|made| stream.flush().map(|()| made));
        drop(stream);
        // The writer's error is the cause of any that `fill` met in writing.
        writer.join().expect("it does not panic").and(made)
    })
}

impl Write for WriteBehind {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() < BUFFER { Ok(()) } else { self.flush() }
    }

    /// It only hands the bytes over.
    fn flush(&mut self) -> io::Result<()> {
        let next = self.emptied.try_recv().unwrap_or_default();
        let sent = self.full.send(std::mem::replace(&mut self.buffer, next));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
