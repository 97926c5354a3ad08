//! The `yokedb` command: arguments in, results on standard output, errors on standard error.

#[allow(unsafe_code)]
mod allocator;
mod answer;
mod bench;
mod command;
mod devices;
mod format;
mod interrupt;
mod progress;
mod session;
mod shell;

use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use yokedb::{Config, Database, Device, GpuProfile, Stage};

use crate::answer::Fault;
use crate::format::Format;
use crate::session::{Input, Session};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// An analytical SQL engine that compiles each query for the GPU or the CPU.
///
/// Runs each -c and -f in the order given. With neither it reads standard input: as a script when piped, as a shell
/// on a terminal.
#[derive(Parser)]
#[command(name = "yokedb", version)]
struct Arguments {
    /// Run these statements
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Run the statements in this file
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args)]
struct Options {
    /// Where pipelines run: auto (the default), cpu, gpu or hybrid
    #[arg(long, global = true)]
    device: Option<Device>,
    /// native, or apple to hold any adapter to an Apple GPU's features and limits
    #[arg(long, global = true, value_name = "PROFILE", default_value = "native")]
    gpu_profile: GpuProfile,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value = "table")]
    format: Format,
    /// Threads that work on a statement [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Host memory for tables, working memory and results, such as 512MB [default: 80% of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    memory_limit: Option<String>,
    /// Memory that the GPU may hold [default: 90% of the device's]
    #[arg(long, global = true, value_name = "SIZE")]
    gpu_memory_limit: Option<String>,
    /// The folder for data that does not fit in memory [default: the system's temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    temp_dir: Option<String>,
}

impl Options {
    fn config(&self) -> yokedb::Result<Config> {
        let mut config = Config::default();
        config.device = self.device.unwrap_or(Device::Auto);
        config.gpu_profile = self.gpu_profile;
        config.threads = self.threads.map(Into::into);
        let named = [
            ("memory_limit", &self.memory_limit),
            ("gpu_memory_limit", &self.gpu_memory_limit),
            ("temp_dir", &self.temp_dir),
        ];
        for (name, value) in named {
            if let Some(value) = value {
                config.set(name, value)?;
            }
        }
        Ok(config)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Show a query at one stage of compilation, without running it; no GPU is needed
    Explain(Explain),
    /// List the adapters, what each can do, and why one is not used
    Devices,
    /// Generate a benchmark's data, time its queries on each device, and compare the answers
    Bench(bench::Arguments),
}

#[derive(Args)]
struct Explain {
    /// First run the statements in this file, to make the query's tables
    #[arg(short = 'f', long = "file", value_name = "SETUP")]
    setup: Vec<PathBuf>,
    /// plan, pipelines, program, kernel, naga, wgsl, msl, spirv, clif or asm
    #[arg(long, default_value = "pipelines")]
    stage: Stage,
    /// The query
    sql: String,
}

fn main() {
    yokedb_runtime::quiet_drivers();
    yokedb_runtime::set_trim(allocator::trim);
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let inputs = inputs(&arguments, &matches);
    if arguments.command.is_some() && !inputs.is_empty() {
        let conflict = clap::error::ErrorKind::ArgumentConflict;
        Arguments::command().error(conflict, "-c and -f cannot come before a subcommand").exit();
    }
    yokedb_runtime::exit(run(&arguments, inputs).unwrap_or_else(|error| fail(&*error)).into())
}

/// Says what went wrong, unless the reader of the results has merely left, and gives the exit status.
fn fail(error: &(dyn std::error::Error + 'static)) -> u8 {
    let (output, status) = match error.downcast_ref() {
        Some(Fault::Output(error)) => (Some(error), 1),
        Some(Fault::Statement { kind: yokedb::ErrorKind::Cancelled, .. }) => (None, interrupt::EXIT_STATUS),
        _ => (error.downcast_ref(), 1),
    };
    if output.is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    session::complain(&error);
    status
}

/// Each `-c` and `-f`, in the order given.
fn inputs(arguments: &Arguments, matches: &ArgMatches) -> Vec<Input> {
    let positions = |id| matches.indices_of(id).into_iter().flatten();
    let sql = positions("sql").zip(arguments.sql.iter().cloned().map(Input::Text));
    let files = positions("files").zip(arguments.files.iter().cloned().map(Input::File));
    let mut inputs: Vec<_> = sql.chain(files).collect();
    inputs.sort_by_key(|&(position, _)| position);
    inputs.into_iter().map(|(_, input)| input).collect()
}

/// Gives the exit status.
fn run(arguments: &Arguments, inputs: Vec<Input>) -> Result<u8> {
    let options = &arguments.options;
    match &arguments.command {
        Some(Command::Explain(arguments)) => explain(arguments, options)?,
        Some(Command::Devices) => devices::list(&mut io::stdout().lock(), &options.config()?)?,
        Some(Command::Bench(arguments)) => return bench::run(arguments, options.config()?),
        None => {
            interrupt::listen();
            // Dropping a database frees every table and waits for a GPU that is opening; exit does neither.
            let database = ManuallyDrop::new(Database::new(options.config()?)?);
            let mut session = Session::new(Database::clone(&database), options.format, io::stdout().lock());
            match &inputs[..] {
                [] if io::stdin().is_terminal() => shell::run(&database, &mut session)?,
                [] => session.run(&Input::Pipe)?,
                inputs => inputs.iter().try_for_each(|input| session.run(input))?,
            }
            return Ok(session.status());
        }
    }
    Ok(0)
}

fn explain(arguments: &Explain, options: &Options) -> Result<()> {
    // The setup runs on the CPU, so that a query can be explained for a GPU that is not there.
    let mut config = options.config()?;
    let device = std::mem::replace(&mut config.device, Device::Cpu);
    let database = Database::new(config)?;
    let mut session = Session::new(database.clone(), Format::Csv, io::sink());
    arguments.setup.iter().try_for_each(|path| session.run(&Input::File(path.clone())))?;
    if device != Device::Cpu {
        database.execute(&format!("SET device = '{device}'"))?;
    }
    let text = database.compile(&arguments.sql)?.explain(arguments.stage)?;
    let mut out = io::stdout().lock();
    format::write_lines(&mut out, &text)?;
    Ok(out.flush()?)
}
