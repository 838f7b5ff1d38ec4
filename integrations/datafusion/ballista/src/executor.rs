//! Ballista's executor, with a budget and a port for its metrics.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::routing::get;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::common::runtime::set_join_set_tracer;
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};
use natptr::Budget;
use natptr::report::MetricsPublisher;
use natptr_datafusion::BudgetTracer;
use tokio::net::TcpListener;

use crate::engine::BudgetEngine;
use crate::{HOST, Outcome};

#[derive(clap::Args)]
pub struct Options {
    /// The limit on all tasks together, in bytes.
    #[arg(long)]
    limit: u64,
    /// The folder for shuffled and spilled data.
    #[arg(long)]
    work_dir: String,
    #[arg(long, default_value_t = 1)]
    vcores: usize,
    #[arg(long)]
    scheduler_port: u16,
    #[arg(long)]
    flight_port: u16,
    #[arg(long)]
    grpc_port: u16,
    #[arg(long)]
    metrics_port: u16,
}

pub async fn run(options: Options) -> Outcome {
    set_join_set_tracer(&BudgetTracer)?;
    let budget = Budget::root().get_or_create("executor");
    budget.set_limit(Some(options.limit));

    let config = ExecutorProcessConfig {
        external_host: Some(HOST.to_string()),
        port: options.flight_port,
        grpc_port: options.grpc_port,
        scheduler_host: HOST.to_string(),
        scheduler_port: options.scheduler_port,
        work_dir: Some(options.work_dir),
        vcores: options.vcores,
        override_execution_engine: Some(Arc::new(BudgetEngine::new(budget))),
        ..ExecutorProcessConfig::default()
    };
    let listener = TcpListener::bind((HOST, options.metrics_port)).await?;
    tokio::select! {
        outcome = axum::serve(listener, metrics_route()?) => Ok(outcome?),
        outcome = start_executor_process(Arc::new(config)) => Ok(outcome?),
    }
}

fn metrics_route() -> Result<Router, BuildError> {
    let exporter = PrometheusBuilder::new().install_recorder()?;
    let publisher = Arc::new(Mutex::new(MetricsPublisher::new()));
    let render = move || async move {
        publisher.lock().unwrap_or_else(PoisonError::into_inner).publish();
        exporter.render()
    };
    Ok(Router::new().route("/metrics", get(render)))
}
