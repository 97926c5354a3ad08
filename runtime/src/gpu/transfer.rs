//! Moves bytes between the host and the GPU, for the run that has it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::MapMode;
use yokedb_ir::{HostBuffer, Result, check_cancelled};

use super::device::Mapped;
use super::staging::{Ahead, Landed, RING_LEN, Staging, Stagings};
use super::{Device, Memory, Piece};

/// Up to this size, wgpu's own staging is quicker than a submission.
const DIRECT_BYTES: usize = 1 << 20;

pub struct Transfers {
    stagings: Arc<Stagings>,
    /// What the present run staged while it waited for its turn.
    pub ahead: Option<Ahead>,
}

/// Bytes, and the piece whose start they go to.
pub type Upload<'a> = (&'a [u8], Piece);

impl Transfers {
    pub fn new(stagings: Arc<Stagings>) -> Self {
        Self { stagings, ahead: None }
    }

    /// The bytes are in place for any later submission.
    pub fn upload(
        &mut self,
        device: &Device,
        memory: &Memory,
        bytes: &[u8],
        pages: &[Piece],
        cancel: &AtomicBool,
    ) -> Result<()> {
        let uploads = bytes.chunks(device.info.limits.page_bytes as usize).zip(pages.iter().copied());
        if bytes.len() > DIRECT_BYTES {
            return self.stream(device, memory, uploads, cancel);
        }
        for (bytes, page) in uploads {
            device.queue.write_buffer(memory.buffer(page.slab)?, page.offset, bytes);
        }
        device.copied_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        device.check()
    }

    /// As [`Self::upload`], for a buffer whose start may have been staged ahead.
    pub fn upload_whole(
        &mut self,
        device: &Device,
        memory: &Memory,
        source: &HostBuffer,
        pages: &[Piece],
        cancel: &AtomicBool,
    ) -> Result<()> {
        let (bytes, page_bytes) = (source.padded_bytes(), device.info.limits.page_bytes);
        let staged: Vec<_> = self.ahead.iter().flat_map(|ahead| ahead.stretches(source)).collect();
        if staged.is_empty() {
            return self.upload(device, memory, bytes, pages, cancel);
        }
        // The rest of the page that has a position, as far as some end.
        let within_page = |start: u64, end: u64| {
            let (page, skipped) = (pages[(start / page_bytes) as usize], start % page_bytes);
            Piece { offset: page.offset + skipped, bytes: (page_bytes - skipped).min(end - start), ..page }
        };
        let (mut encoder, mut done) = (device.encoder(), 0);
        for (buffer, offset, len) in staged {
            let start = done;
            while done < start + len {
                let to = within_page(done, start + len);
                encoder.copy_buffer_to_buffer(
                    buffer,
                    offset + done - start,
                    memory.buffer(to.slab)?,
                    to.offset,
                    to.bytes,
                );
                done += to.bytes;
            }
        }
        device.queue.submit([encoder.finish()]);
        device.copied_bytes.fetch_add(done, Ordering::Relaxed);
        let rest = std::iter::from_fn(|| {
            let to = (done < bytes.len() as u64).then(|| within_page(done, bytes.len() as u64))?;
            done += to.bytes;
            Some((&bytes[(done - to.bytes) as usize..done as usize], to))
        });
        self.stream(device, memory, rest, cancel)
    }

    /// As [`Self::upload`], always through the ring, so that the host gets no further ahead of the GPU than that.
    pub fn stream<'a>(
        &mut self,
        device: &Device,
        memory: &Memory,
        uploads: impl Iterator<Item = Upload<'a>>,
        cancel: &AtomicBool,
    ) -> Result<()> {
        let mut waiting: VecDeque<Upload<'_>> = uploads.collect();
        while !waiting.is_empty() {
            check_cancelled(cancel)?;
            let staging = self.stagings.for_upload(device, cancel)?;
            let (mut encoder, mut parts, mut filled) = (device.encoder(), Vec::new(), 0);
            while let Some((bytes, piece)) = waiting.pop_front_if(|_| filled < staging.buffer.size()) {
                let (part, rest) = bytes.split_at(bytes.len().min((staging.buffer.size() - filled) as usize));
                let len = part.len() as u64;
                encoder.copy_buffer_to_buffer(&staging.buffer, filled, memory.buffer(piece.slab)?, piece.offset, len);
                if !rest.is_empty() {
                    waiting.push_front((rest, Piece { offset: piece.offset + len, ..piece }));
                }
                parts.push(part);
                filled += len;
            }
            self.stagings.fill(&staging, &parts)?;
            let mapped = device.submit_then_map(encoder, &staging.buffer, MapMode::Write, staging.buffer.size());
            device.copied_bytes.fetch_add(filled, Ordering::Relaxed);
            self.stagings.after_upload(staging, mapped);
        }
        device.check()
    }

    /// Shows `read`, in order, the first bytes of a buffer that no submission is still writing. The GPU copies later
    /// ones meanwhile. The last few are given back unread, since reading them does not need the GPU.
    pub fn download(
        &mut self,
        device: &Device,
        memory: &Memory,
        pages: &[Piece],
        bytes: u64,
        cancel: &AtomicBool,
        read: &mut dyn FnMut(&[u8]),
    ) -> Result<Landed> {
        let (stagings, page_bytes) = (&self.stagings, device.info.limits.page_bytes);
        let step = stagings.unit_bytes();
        // After a failure they are dropped, since they may still be waiting to be mapped.
        let mut flying = VecDeque::<(Staging, u64, Mapped)>::new();
        let land = |(landing, len, mapped): (Staging, u64, Mapped), read: &mut dyn FnMut(&[u8])| {
            check_cancelled(cancel)?;
            device.wait(&mapped, cancel).and_then(|()| stagings.empty(landing, len, read))
        };
        for (&page, start) in pages.iter().zip((0..bytes).step_by(page_bytes as usize)) {
            let in_page = page_bytes.min(bytes - start);
            device.copied_bytes.fetch_add(in_page, Ordering::Relaxed);
            if let Some(written) = memory.on_host(page) {
                flying.drain(..).try_for_each(|oldest| land(oldest, read))?;
                read(&written.as_slice()[..in_page as usize]);
                continue;
            }
            for offset in (0..in_page).step_by(step as usize) {
                if flying.len() == RING_LEN {
                    flying.drain(..1).try_for_each(|oldest| land(oldest, read))?;
                }
                let (landing, len) = (stagings.for_download(device, step.min(bytes))?, step.min(in_page - offset));
                let mut encoder = device.encoder();
                encoder.copy_buffer_to_buffer(memory.buffer(page.slab)?, page.offset + offset, &landing.buffer, 0, len);
                let mapped = device.submit_then_map(encoder, &landing.buffer, MapMode::Read, len);
                flying.push_back((landing, len, mapped));
            }
        }
        let arrived =
            flying.into_iter().map(|(landing, len, mapped)| device.wait(&mapped, cancel).map(|()| (landing, len)));
        Ok(Landed::new(stagings.clone(), arrived.collect::<Result<_>>()?))
    }
}
