//! Writes CSV or JSON. Each thread spells and compresses a stretch of rows, while the stretches before are written.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use flate2::write::GzEncoder;
use rayon::prelude::*;
use yokedb_ir::{Cancel, FileFormat};

use super::behind::Behind;
use super::settings::{Codec, Settings};
use super::target::Sink;
use super::{Encoder, Outcome, csv, json};

/// About as many values as a thread takes at a time.
const STRETCH_VALUES: usize = 1 << 16;

pub(super) struct TextEncoder {
    file: Behind<Sink>,
    settings: Arc<Settings>,
    stretch_rows: usize,
    has_rows: bool,
}

impl TextEncoder {
    pub fn new(mut file: Sink, schema: &Schema, settings: Arc<Settings>) -> Outcome<Self> {
        let mut start = Vec::new();
        match settings.format {
            FileFormat::Csv if settings.has_header => csv::header(schema, &settings, &mut start)?,
            FileFormat::Json if settings.is_json_array => start.push(b'['),
            _ => {}
        }
        file.write_all(&compress(start, &settings)?)?;
        Ok(Self {
            file: Behind::new(file),
            settings,
            stretch_rows: STRETCH_VALUES.div_ceil(schema.fields().len()),
            has_rows: false,
        })
    }

    fn encode(&self, batches: &[RecordBatch], is_first: bool) -> Outcome<Vec<u8>> {
        Cancel::check_current()?;
        let mut text =
            Vec::with_capacity(8 * batches.iter().map(|batch| batch.num_rows() * batch.num_columns()).sum::<usize>());
        let rows = if self.settings.format == FileFormat::Csv { csv::rows } else { json::rows };
        batches.iter().try_for_each(|batch| rows(batch, &self.settings, &mut text))?;
        if is_first && self.settings.is_json_array {
            text.remove(0);
        }
        compress(text, &self.settings)
    }
}

impl Encoder for TextEncoder {
    fn group_rows(&self) -> usize {
        self.stretch_rows
    }

    fn write(&mut self, groups: &[Vec<RecordBatch>]) -> Outcome<()> {
        for wave in groups.chunks(2 * rayon::current_num_threads()) {
            let stretches =
                wave.par_iter().enumerate().map(|(index, batches)| self.encode(batches, !self.has_rows && index == 0));
            let texts: Vec<Vec<u8>> = stretches.collect::<Outcome<_>>()?;
            let bytes = texts.iter().map(Vec::len).sum();
            self.file.start(bytes, move |file| Ok(texts.iter().try_for_each(|text| file.write_all(text))?))?;
            self.has_rows = true;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Outcome<()> {
        let mut file = self.file.take()?;
        if self.settings.is_json_array {
            file.write_all(&compress(b"\n]\n".to_vec(), &self.settings)?)?;
        }
        Ok(())
    }
}

/// Both formats allow a file to be several compressed parts, end to end.
fn compress(text: Vec<u8>, settings: &Settings) -> Outcome<Vec<u8>> {
    Ok(match settings.codec {
        Codec::Gzip => {
            let level =
                settings.level_in(0..=9)?.map_or_else(Default::default, |it| flate2::Compression::new(it as u32));
            let mut encoder = GzEncoder::new(Vec::new(), level);
            encoder.write_all(&text)?;
            encoder.finish()?
        }
        Codec::Zstd => zstd::bulk::compress(&text, settings.level_in(-7..=22)?.unwrap_or(3) as i32)?,
        _ => text,
    })
}
