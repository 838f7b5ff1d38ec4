//! The three programs of a Ballista cluster on loopback, whose executors run under natptr budgets.

mod client;
mod engine;
mod executor;
mod task_runtime;

use std::net::Ipv4Addr;
use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use clap::Parser;
use natptr::heap::BudgetAllocator;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
// zstd, which reads Parquet, is a C library.
natptr::charge_malloc!();

const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Command {
    /// Runs Ballista's scheduler.
    Scheduler {
        #[arg(long)]
        port: u16,
        /// `/readyz` answers 200 once this many executors have registered.
        #[arg(long)]
        executors: usize,
    },
    /// Runs an executor under a budget.
    Executor(executor::Options),
    /// Runs SQL statements, and prints the last one's answer as CSV.
    Sql(client::Options),
}

#[tokio::main]
async fn main() -> Outcome {
    match Command::parse() {
        Command::Scheduler { port, executors } => schedule(port, executors).await,
        Command::Executor(options) => executor::run(options).await,
        Command::Sql(options) => client::run(options).await,
    }
}

async fn schedule(port: u16, executors: usize) -> Outcome {
    let config = SchedulerConfig {
        external_host: HOST.to_string(),
        bind_port: port,
        min_ready_executors: executors,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    Ok(start_server(cluster, (HOST, port).into(), Arc::new(config)).await?)
}
