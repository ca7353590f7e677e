//! A chunk of samples, such as a device's power.

use crate::columns::Cursor;
use crate::frame::{self, Extent};
use crate::rows::{self, same_as_before};
use crate::{Damaged, FrameKind, HostClock, Sample, SeriesId, Ticks};

pub fn encode(out: &mut Vec<u8>, samples: &[Sample<Ticks>]) {
    let times = || samples.iter().map(|sample| sample.time.0);
    let Some((first, last)) = times().min().zip(times().max()) else { return };
    let extent = Extent { events: samples.len() as u32, first, last, ..Extent::default() };
    let rows = samples
        .iter()
        .map(|sample| [sample.time.0, sample.series.0.into(), sample.value.to_bits()]);
    frame::write(out, FrameKind::Samples, extent, |out| rows::encode(out, rows, same_as_before));
}

pub fn each(
    payload: &[u8],
    clock: &HostClock,
    mut visit: impl FnMut(&Sample),
) -> Result<(), Damaged> {
    let mut clock = clock.converter();
    rows::decode(&mut Cursor(payload), same_as_before, |[time, series, value]| {
        let (time, series) = (clock.convert(Ticks(time)), SeriesId(series as u32));
        visit(&Sample { series, time, value: f64::from_bits(value) });
        Ok(())
    })
}
