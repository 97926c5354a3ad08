//! An open device, with wgpu's errors as values: none of them may panic.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wgpu::wgt::PollType;
use wgpu::{Buffer, BufferUsages, DeviceType, ErrorFilter, Features, MapMode};
use yokedb_codegen::naga::Exchange;
use yokedb_ir::memory::Account;
use yokedb_ir::{Error, GpuFault, Result, check_cancelled};

use super::{GpuInfo, adapter, import};
use crate::Options;
use crate::pages::HostPages;

/// Waking from a driver's wait takes as long as a small query, so a short wait polls.
const SPIN: Duration = Duration::from_millis(20);
/// How often a longer wait looks for a cancellation.
const NAP: Duration = Duration::from_millis(10);
/// A submission that takes longer has hung. A software adapter gets `SOFTWARE_PATIENCE` times as long.
const TIME_OUT: Duration = Duration::from_secs(120);
const SOFTWARE_PATIENCE: u32 = 30;

pub struct Device {
    pub queue: wgpu::Queue,
    pub raw: wgpu::Device,
    pub info: GpuInfo,
    pub exchange: Exchange,
    pub max_params_bytes: u64,
    /// A power of two, and at least a page.
    pub max_buffer_bytes: u64,
    pub copied_bytes: AtomicU64,
    /// A fault that a test has asked for.
    pub injected: Mutex<Option<GpuFault>>,
    can_import: bool,
    /// The first error that no scope caught, since the last check.
    uncaught: Arc<Mutex<Option<Error>>>,
    lost: Loss,
}

/// Why the device must be opened again.
struct Loss {
    cause: Arc<OnceLock<Error>>,
    /// The last handle of the queue, whose dropping waits for the GPU.
    queue: Option<wgpu::Queue>,
}

impl Drop for Loss {
    fn drop(&mut self) {
        if self.cause.get().and_then(Error::gpu_fault) == Some(GpuFault::TimedOut) {
            let queue = self.queue.take();
            let _may_never_end = std::thread::Builder::new().name("yokedb-gpu-close".into()).spawn(|| drop(queue));
        }
    }
}

/// Set once a buffer has been mapped, to whether that worked.
pub type Mapped = Arc<OnceLock<bool>>;

impl Device {
    pub fn open(options: &Options) -> Result<Self> {
        let adapter = adapter::preferred()?;
        let (about, limits) = (adapter.get_info(), adapter::limits(&adapter, options));
        let mut features = Features::SHADER_INT64 | (adapter.features() & Features::TIMESTAMP_QUERY);
        features.set(Features::SHADER_F64, limits.f64);
        features.set(adapter::SUBGROUPS, limits.subgroup_size.is_some());
        features.set(Features::MEMORY_DECORATION_COHERENT, limits.coherent);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: wgpu::Limits {
                max_storage_buffer_binding_size: limits.page_bytes,
                max_storage_buffers_per_shader_stage: limits.bindings,
                max_buffers_and_acceleration_structures_per_shader_stage: limits.bindings + 1,
                max_compute_workgroup_storage_size: limits.workgroup_memory_bytes,
                max_compute_invocations_per_workgroup: limits.max_workgroup_size,
                ..adapter.limits()
            },
            // Slabs are large already, so wgpu's own blocks can be small.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let importing = import::open(&adapter, &descriptor);
        let can_import = importing.is_some();
        let (raw, queue) = (importing.map_or_else(|| pollster::block_on(adapter.request_device(&descriptor)), Ok))
            .map_err(|fault| Error::resource(format!("cannot open the GPU {}: {fault}", about.name)))?;

        let (uncaught, lost) = (Arc::<Mutex<Option<Error>>>::default(), Arc::<OnceLock<Error>>::default());
        let (errors, losses) = (uncaught.clone(), lost.clone());
        raw.on_uncaptured_error(Arc::new(move |fault| _ = errors.lock().get_or_insert_with(|| convert(&fault))));
        raw.set_device_lost_callback(move |_, message| _ = losses.set(lost_because(&message)));
        let info = GpuInfo {
            name: about.name,
            limits,
            software: about.device_type == DeviceType::Cpu,
            discrete: about.device_type == DeviceType::DiscreteGpu,
            unified: matches!(about.device_type, DeviceType::IntegratedGpu | DeviceType::Cpu)
                && can_import
                && options.unified_memory,
            memory: Account::new(yokedb_ir::Device::Gpu, adapter::memory_limit(&adapter, options)),
            copied_bytes: 0,
        };
        Ok(Self {
            exchange: adapter::exchange(&adapter, options),
            max_params_bytes: raw.limits().max_uniform_buffer_binding_size.min(64 << 10),
            max_buffer_bytes: 1 << raw.limits().max_buffer_size.min(1 << 31).ilog2(),
            copied_bytes: 0.into(),
            injected: Mutex::default(),
            lost: Loss { cause: lost, queue: Some(queue.clone()) },
            can_import,
            info,
            queue,
            raw,
            uncaught,
        })
    }

    pub fn check_present(&self) -> Result<()> {
        self.lost.cause.get().cloned().map_or(Ok(()), Err)
    }

    /// Takes the device out of use: nothing in its memory can be trusted. Gives the first cause.
    pub fn fail(&self, cause: Error) -> Error {
        self.lost.cause.get_or_init(|| cause).clone()
    }

    /// Whether this fault was injected, and is to happen now.
    pub fn suffers(&self, fault: GpuFault) -> bool {
        self.injected.lock().take_if(|injected| *injected == fault).is_some()
    }

    /// An injected refusal lasts, as a real one does, until the run has given up.
    fn refuses_memory(&self) -> bool {
        *self.injected.lock() == Some(GpuFault::Allocation)
    }

    pub fn import(&self, pages: &HostPages, bytes: Range<usize>) -> Option<Buffer> {
        let possible = self.can_import && !self.refuses_memory();
        possible.then(|| self.guarded(|raw| import::import(raw, pages, bytes)).ok()?)?
    }

    /// Frees what finished submissions were keeping.
    pub fn tidy(&self) {
        let _seen_at_the_next_wait = self.raw.as_core().map(|core| core.poll(PollType::Poll));
    }

    /// Reports what has gone wrong since the last check.
    pub fn check(&self) -> Result<()> {
        let uncaught = self.uncaught.lock().take();
        self.check_present().and(uncaught.map_or(Ok(()), Err))
    }

    /// Catches the errors of what `create` does on this thread.
    pub fn guarded<T>(&self, create: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let created = create(&self.raw);
        let faults: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check_present()?;
        faults.first().map_or(Ok(created), |fault| Err(convert(fault)))
    }

    pub fn create_buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer> {
        if self.refuses_memory() {
            return Err(refused_memory());
        }
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        self.guarded(|raw| raw.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation }))
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.raw.create_command_encoder(&wgpu::CommandEncoderDescriptor::default())
    }

    /// Submits the commands, and asks for the buffer's first bytes to be mapped once they have run.
    pub fn submit_then_map(&self, encoder: wgpu::CommandEncoder, buffer: &Buffer, mode: MapMode, bytes: u64) -> Mapped {
        if self.suffers(GpuFault::Lost) {
            self.raw.destroy();
        }
        self.queue.submit([encoder.finish()]);
        map(buffer, mode, bytes)
    }

    /// After a cancellation the GPU works on, and later submissions queue behind that.
    pub fn wait(&self, mapping: &Mapped, cancel: &AtomicBool) -> Result<()> {
        // wgpu's own `poll` panics on a lost device.
        let core = self.raw.as_core().ok_or_else(|| Error::internal("the GPU is not a native device"))?;
        let time_out = if self.info.software { TIME_OUT * SOFTWARE_PATIENCE } else { TIME_OUT };
        let (start, is_hung) = (Instant::now(), mapping.get().is_none() && self.suffers(GpuFault::TimedOut));
        while mapping.get().is_none() {
            let waited = start.elapsed();
            if is_hung || waited > time_out {
                let message = format!("the GPU timed out: it gave no answer within {} s", time_out.as_secs());
                return Err(self.fail(Error::gpu(GpuFault::TimedOut, message)));
            }
            check_cancelled(cancel)?;
            let spin = !self.info.software && waited < SPIN;
            let poll =
                if spin { PollType::Poll } else { PollType::Wait { submission_index: None, timeout: Some(NAP) } };
            if let Err(fault) = core.poll(poll)
                && !matches!(fault.to_poll_error(), Some(wgpu::PollError::Timeout))
            {
                self.fail(lost_because(&fault.to_string()));
            }
            self.check_present()?;
        }
        self.check()?;
        // With no other error, only a device that is gone fails to map, and wgpu may not have said so yet.
        if mapping.get() == Some(&false) {
            self.fail(lost_because("it could not map a buffer"));
        }
        self.check_present()
    }

    /// Submits the commands, waits for them, and shows `read` the first bytes of a buffer that they fill. After a
    /// failure the buffer is of no more use.
    pub fn submit_and_read<T>(
        &self,
        encoder: wgpu::CommandEncoder,
        buffer: &Buffer,
        bytes: u64,
        cancel: &AtomicBool,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.wait(&self.submit_then_map(encoder, buffer, MapMode::Read, bytes), cancel)?;
        let result = read(&buffer.get_mapped_range(..bytes).map_err(unmapped)?);
        buffer.unmap();
        Ok(result)
    }
}

/// Asks for a buffer's first bytes to be mapped, once the submissions that use it have run.
pub fn map(buffer: &Buffer, mode: MapMode, bytes: u64) -> Mapped {
    let mapping = Mapped::default();
    let signal = mapping.clone();
    buffer.map_async(mode, ..bytes, move |outcome| _ = signal.set(outcome.is_ok()));
    mapping
}

pub fn unmapped(fault: wgpu::MapRangeError) -> Error {
    Error::gpu(GpuFault::Allocation, format!("the GPU could not map a buffer: {fault}"))
}

fn lost_because(cause: &str) -> Error {
    Error::gpu(GpuFault::Lost, format!("the GPU was lost{}{cause}", if cause.is_empty() { "" } else { ": " }))
}

fn refused_memory() -> Error {
    Error::gpu(GpuFault::Allocation, "out of GPU memory: the driver refused an allocation")
        .hint("other programs may be using the GPU; a lower `gpu_memory_limit` leaves them their share".to_owned())
}

fn convert(fault: &wgpu::Error) -> Error {
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    match fault {
        wgpu::Error::OutOfMemory { .. } => refused_memory(),
        wgpu::Error::Internal { description, .. } => Error::resource(one_line(description)),
        wgpu::Error::Validation { description, .. } => Error::internal(one_line(description)),
    }
}

#[cfg(test)]
impl super::Gpu {
    pub fn granted(&self) -> (Features, wgpu::Limits, Exchange) {
        (self.device.raw.features(), self.device.raw.limits(), self.device.exchange)
    }
}
