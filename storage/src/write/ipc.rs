//! Writes an Arrow IPC file or stream.

use std::io::BufWriter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use yokedb_ir::Cancel;

use super::behind::Behind;
use super::settings::{Codec, Settings};
use super::target::Sink;
use super::{Encoder, Outcome};

/// Written between two looks for a cancellation.
const WAVE_GROUPS: usize = 16;

pub(super) struct IpcEncoder {
    writer: Behind<Writer>,
    settings: Arc<Settings>,
}

enum Writer {
    File(FileWriter<BufWriter<Sink>>),
    Stream(StreamWriter<BufWriter<Sink>>),
}

impl IpcEncoder {
    pub fn new(file: Sink, schema: &Schema, settings: Arc<Settings>) -> Outcome<Self> {
        let options = IpcWriteOptions::default();
        let options = match settings.codec {
            Codec::Zstd => {
                let level = settings.level_in(1..=22)?.map(|level| level as i32);
                options.try_with_compression(Some(CompressionType::ZSTD))?.try_with_compression_level(level)?
            }
            Codec::Lz4 => options.try_with_compression(Some(CompressionType::LZ4_FRAME))?,
            _ => options,
        };
        let writer = match settings.is_arrow_stream {
            true => Writer::Stream(StreamWriter::try_new_with_options(BufWriter::new(file), schema, options)?),
            false => Writer::File(FileWriter::try_new_with_options(BufWriter::new(file), schema, options)?),
        };
        Ok(Self { writer: Behind::new(writer), settings })
    }
}

impl Encoder for IpcEncoder {
    fn group_rows(&self) -> usize {
        self.settings.group_rows
    }

    fn write(&mut self, groups: &[Vec<RecordBatch>]) -> Outcome<()> {
        for wave in groups.chunks(WAVE_GROUPS) {
            Cancel::check_current()?;
            let batches = wave.concat();
            let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum();
            self.writer.start(bytes, move |writer| {
                Ok(batches.iter().try_for_each(|batch| match writer {
                    Writer::File(writer) => writer.write(batch),
                    Writer::Stream(writer) => writer.write(batch),
                })?)
            })?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Outcome<()> {
        let buffered = match self.writer.take()? {
            Writer::File(writer) => writer.into_inner()?,
            Writer::Stream(writer) => writer.into_inner()?,
        };
        Ok(buffered.into_inner().map(drop).map_err(|error| error.into_error())?)
    }
}
