//! Queries over generated rows, and the checks of their answers.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;

/// A key of 8 bytes and a text of 248.
const ROW_BYTES: u64 = 256;
const TEXT_BYTES: usize = ROW_BYTES as usize - 8;

/// Primes. Multiplying by one shuffles the keys, unless it divides the number of rows.
const SHUFFLES: [u64; 2] = [1_000_003, 1_000_033];

/// Each query answers with every key once, beside the text that belongs to that key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sort,
    MergeJoin,
    HashJoin,
    Grouping,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    kind: Kind,
    /// The rows of each table.
    rows: u64,
    /// With 8192, batches and the sorts' reserves have DataFusion's default sizes.
    batch_rows: usize,
}

impl Workload {
    /// A query whose every table has ten times `limit` bytes.
    pub fn ten_times(limit: u64, kind: Kind, batch_rows: usize) -> Self {
        Self { kind, rows: 10 * limit / ROW_BYTES, batch_rows }
    }

    /// Runs the query in `pool`, checks its whole answer, and returns the bytes that it spilled.
    pub async fn run(&self, pool: Arc<dyn MemoryPool>) -> Result<usize> {
        let mut config = SessionConfig::new()
            .with_target_partitions(2)
            .with_batch_size(self.batch_rows)
            .with_sort_spill_reservation_bytes(5 * self.batch_rows * ROW_BYTES as usize);
        config.options_mut().optimizer.prefer_hash_join = self.kind == Kind::HashJoin;
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool);
        let session = SessionContext::new_with_config_rt(config, runtime.build_arc()?);

        let plan = session.sql(&self.sql()).await?.create_physical_plan().await?;
        let mut batches = execute_stream(Arc::clone(&plan), session.task_ctx())?;
        let mut answer = Answer::new(self);
        while let Some(batch) = batches.try_next().await? {
            answer.check(&batch)?;
        }
        answer.finish()?;
        Ok(spilled_bytes(&*plan))
    }

    fn sql(&self) -> String {
        let rows = self.rows;
        let [left, right] = SHUFFLES.map(|shuffle| {
            format!(
                "(SELECT key, rpad(CAST(key AS VARCHAR), {TEXT_BYTES}) AS text \
                  FROM (SELECT value * {shuffle} % {rows} AS key FROM range({rows})))"
            )
        });
        match self.kind {
            Kind::Sort => format!("SELECT key, text FROM {left} ORDER BY key"),
            Kind::MergeJoin | Kind::HashJoin => {
                format!(
                    "SELECT l.key, l.text, r.text FROM {left} l JOIN {right} r ON l.key = r.key"
                )
            }
            Kind::Grouping => format!("SELECT min(key), text FROM {left} GROUP BY text"),
        }
    }
}

struct Answer {
    is_sorted: bool,
    seen: Vec<bool>,
    rows: usize,
}

impl Answer {
    fn new(workload: &Workload) -> Self {
        let seen = vec![false; workload.rows as usize];
        Self { is_sorted: workload.kind == Kind::Sort, seen, rows: 0 }
    }

    fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = batch.column(0).as_primitive::<Int64Type>().values();
        let texts = batch.columns()[1..].iter().map(|column| cast(column, &DataType::Utf8));
        let texts = texts.collect::<Result<Vec<_>, _>>()?;
        for (row, key) in keys.iter().map(|&key| key as usize).enumerate() {
            match self.seen.get_mut(key) {
                Some(seen @ false) if !self.is_sorted || key == self.rows => *seen = true,
                _ => return exec_err!("row {} has the wrong key {key}", self.rows),
            }
            let mut expected = key.to_string();
            expected += &" ".repeat(TEXT_BYTES - expected.len());
            if texts.iter().any(|it| it.as_string::<i32>().value(row) != expected) {
                return exec_err!("key {key} has the wrong text");
            }
            self.rows += 1;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        match self.seen.len() - self.rows {
            0 => Ok(()),
            missing => exec_err!("{missing} rows are missing"),
        }
    }
}

fn spilled_bytes(plan: &dyn ExecutionPlan) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.spilled_bytes()).unwrap_or(0);
    own + plan.children().into_iter().map(|child| spilled_bytes(&**child)).sum::<usize>()
}
