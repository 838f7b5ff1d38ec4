//! Runs each of an executor's tasks in a pool of its own, below the executor's budget.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionConfig;
use natptr::Budget;
use natptr_datafusion::BudgetPool;
use tokio::time::timeout;

use crate::task_runtime::TaskRuntime;

/// Ballista's own tasks report no overdraft unless they read a source, so the pool also looks for
/// one this often.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct BudgetEngine {
    budget: Budget,
    inner: DefaultExecutionEngine,
}

impl BudgetEngine {
    pub fn new(budget: Budget) -> Self {
        Self { budget, inner: DefaultExecutionEngine::new() }
    }
}

impl ExecutionEngine for BudgetEngine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let pool = BudgetPool::new(&self.budget, format!("job {job} stage {stage} task {task}"));
        let inputs = plan.children().into_iter();
        let threads = inputs.map(|input| input.output_partitioning().partition_count()).sum();
        let plan = pool.guard(plan)?;
        let inner = self
            .inner
            .create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)?;
        Ok(Arc::new(Task { pool, threads, inner }))
    }
}

#[derive(Debug)]
struct Task {
    pool: BudgetPool,
    threads: usize,
    inner: Arc<dyn QueryStageExecutor>,
}

impl Task {
    fn with_pool(&self, context: &TaskContext) -> Result<TaskContext> {
        let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env())
            .with_memory_pool(Arc::new(self.pool.clone()))
            .build_arc()?;
        Ok(TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone(),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            runtime,
        ))
    }

    fn count(&self) {
        let operators = self.collect_plan_metrics();
        let spilled: usize = operators.iter().filter_map(MetricsSet::spilled_bytes).sum();
        metrics::counter!("executor_tasks_total").increment(1);
        metrics::counter!("executor_spilled_bytes_total").increment(spilled as u64);
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let (inner, context) = (Arc::clone(&self.inner), Arc::new(self.with_pool(&context)?));
        let runtime = TaskRuntime::new(self.pool.budget().clone(), self.threads)?;
        let mut work =
            runtime.handle().spawn(async move { inner.execute_query_stage(task, context).await });
        let watched = async {
            loop {
                if let Ok(joined) = timeout(CHECK_INTERVAL, &mut work).await {
                    break joined.map_err(std::io::Error::from)?;
                }
            }
        };
        let outcome = self.pool.run(watched).await;
        // The executor must not take new work while a stopped task still holds its memory.
        runtime.shut_down().await;
        self.count();
        outcome
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.inner.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.inner.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}
