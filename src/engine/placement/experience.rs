//! What runs have shown about the two processors, kept for all queries. It holds times, never results.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use yokedb_ir::Device;
use yokedb_ir::program::{Program, Step};

/// Past these numbers, all are forgotten. The runtime's own cache keeps about as many kernels.
const MAX_SHAPES: usize = 8192;
const MAX_KERNELS: usize = 1024;
/// A shorter time is mostly overhead, and says nothing of other pipelines or of the other processor.
const TELLING_SECONDS: f64 = 0.3e-3;
/// After this many faults in a row, the GPU is left alone for a while.
const PATIENCE: u32 = 3;
const REST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Experience {
    shapes: HashMap<u64, Shape>,
    /// For each device, the logarithm of how much longer than guessed its pipelines take.
    bias: [f64; 2],
    /// The hashes of those that the GPU's driver has compiled.
    kernels: HashSet<u64>,
    faults_in_a_row: u32,
    last_fault: Option<Instant>,
    /// Spent on large queries while the GPU was not open.
    pub seconds_without_gpu: f64,
    pub has_woken_driver: bool,
    /// Takes any adapter for hardware, on which and on the CPU every pipeline is expected to take these seconds.
    #[cfg(test)]
    pub pretended: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Default)]
pub struct Shape {
    samples: [Option<Sample>; 2],
    /// Whether the GPU has had kernels for it, if maybe not those that other constants need.
    pub compiled: bool,
    /// Whether it stays on the CPU wherever it is placed.
    pub refused: bool,
}

#[derive(Clone, Copy)]
struct Sample {
    /// Of the time taken to the time guessed.
    ratio: f64,
    telling: bool,
    /// A first run also pays for page faults and cold caches.
    warm: bool,
}

/// A pipeline's expected time on one device.
#[derive(Clone, Copy)]
pub struct Expected {
    pub seconds: f64,
    /// Whether it comes from runs of this shape there, and whether from warm ones.
    pub is_measured: bool,
    pub is_sure: bool,
}

impl Experience {
    pub fn shape(&self, shape: u64) -> Shape {
        self.shapes.get(&shape).copied().unwrap_or_default()
    }

    pub fn shape_mut(&mut self, shape: u64) -> &mut Shape {
        if self.shapes.len() >= MAX_SHAPES {
            self.shapes.clear();
        }
        self.shapes.entry(shape).or_default()
    }

    pub fn expect(&self, shape: u64, device: Device, guess: f64) -> Expected {
        let (samples, own) = (self.shape(shape).samples, device as usize);
        #[cfg(test)]
        if let Some(seconds) = self.pretended {
            return Expected { seconds: seconds[own], is_measured: true, is_sure: true };
        }
        let ratio = match (samples[own], samples[1 - own].filter(|sample| sample.telling)) {
            (Some(sample), _) => sample.ratio,
            // Work that was misjudged on one device is misjudged on the other.
            (None, Some(other)) => other.ratio * (self.bias[own] - self.bias[1 - own]).exp(),
            (None, None) => self.bias[own].exp(),
        };
        Expected {
            seconds: guess * ratio,
            is_measured: samples[own].is_some(),
            is_sure: samples[own].is_some_and(|sample| sample.warm),
        }
    }

    pub fn learn(&mut self, shape: u64, device: Device, guess: f64, seconds: f64, warm: bool) {
        let (mut ratio, telling) = (seconds.max(1e-7) / guess, seconds >= TELLING_SECONDS);
        match self.shape(shape).samples[device as usize] {
            Some(known) if known.warm && !warm => return,
            Some(known) if known.warm => ratio = (ratio * known.ratio).sqrt(),
            None if telling => {
                let bias = &mut self.bias[device as usize];
                *bias += (ratio.ln() - *bias).clamp(-1.5, 1.5) / 4.0;
            }
            _ => {}
        }
        self.shape_mut(shape).samples[device as usize] = Some(Sample { ratio, telling, warm });
    }

    pub fn note_compiled(&mut self, kernels: &[u64]) {
        if self.kernels.len() + kernels.len() > MAX_KERNELS {
            self.kernels.clear();
        }
        self.kernels.extend(kernels);
    }

    pub fn has_compiled(&self, kernels: &[u64]) -> bool {
        kernels.iter().all(|kernel| self.kernels.contains(kernel))
    }

    /// A device that is opened again has no kernels.
    pub fn note_fault(&mut self) {
        self.kernels.clear();
        (self.faults_in_a_row, self.last_fault) = (self.faults_in_a_row + 1, Some(Instant::now()));
    }

    pub fn note_success(&mut self) {
        self.faults_in_a_row = 0;
    }

    pub fn is_resting_gpu(&self) -> bool {
        self.faults_in_a_row >= PATIENCE && self.last_fault.is_some_and(|fault| fault.elapsed() < REST)
    }

    /// Whether `auto` may use an adapter that is software, or not.
    pub fn accepts(&self, software: bool) -> bool {
        #[cfg(test)]
        let software = software && self.pretended.is_none();
        !software
    }
}

/// The hashes of a program's kernels for the GPU.
pub fn gpu_kernels(program: &Program) -> Vec<u64> {
    let steps = program.stages.iter().filter(|stage| stage.device == Device::Gpu).flat_map(|stage| &stage.steps);
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    steps.flat_map(Step::dispatches).map(|dispatch| hasher.hash_one(&dispatch.kernel)).collect()
}
