//! Renders a long list on every core, and writes it in order.

use std::io::Write;

use rayon::prelude::*;

const BATCH: usize = 128;

/// A wave is two batches for each core. One wave is written while the next is rendered, so memory stays bounded.
pub fn write_each<T: Sync>(
    items: &[T],
    out: &mut dyn Write,
    render: impl Fn(usize, &T, &mut Vec<u8>) -> std::io::Result<()> + Sync,
) -> std::io::Result<()> {
    let mut rendering: Vec<Vec<u8>> = vec![Vec::new(); rayon::current_num_threads() * 2];
    let mut rendered = rendering.clone();
    let wave_size = rendering.len() * BATCH;
    let mut write = |buffers: &mut [Vec<u8>]| {
        buffers.iter_mut().try_for_each(|buffer| out.write_all(buffer).map(|()| buffer.clear()))
    };
    for (wave, items) in items.chunks(wave_size).enumerate() {
        let render_batch = |(batch, (buffer, items)): (usize, (&mut Vec<u8>, &[T]))| {
            let first = wave * wave_size + batch * BATCH;
            items.iter().enumerate().try_for_each(|(index, item)| render(first + index, item, buffer))
        };
        let batches = rendering.par_iter_mut().zip(items.par_chunks(BATCH)).enumerate();
        let mut outcome = Ok(());
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| outcome = batches.try_for_each(render_batch));
            write(&mut rendered)
        })?;
        outcome?;
        std::mem::swap(&mut rendering, &mut rendered);
    }
    write(&mut rendered)
}
