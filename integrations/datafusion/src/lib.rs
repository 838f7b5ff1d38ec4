//! A natptr [`Budget`](natptr::Budget) as DataFusion's memory pool.
//!
//! A [`BudgetPool`] gives one query a budget, and each of the query's memory consumers a budget
//! below that. With natptr's [`BudgetAllocator`](natptr::heap::BudgetAllocator) and the
//! [`BudgetTracer`], the query also pays for the heap that DataFusion does not declare.
//!
//! ```
//! use std::sync::Arc;
//!
//! use datafusion::common::runtime::set_join_set_tracer;
//! use datafusion::execution::runtime_env::RuntimeEnvBuilder;
//! use datafusion::prelude::*;
//! use natptr::{Budget, heap::BudgetAllocator};
//! use natptr_datafusion::{BudgetPool, BudgetTracer};
//!
//! #[global_allocator]
//! static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     set_join_set_tracer(&BudgetTracer)?;
//!     let tenant = Budget::root().get_or_create("acme");
//!     tenant.set_limit(Some(256 << 20));
//!
//!     let pool = BudgetPool::new(&tenant, "query");
//!     let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool.clone()));
//!     let session = SessionContext::new_with_config_rt(SessionConfig::new(), runtime.build_arc()?);
//!     let query = session.sql("SELECT * FROM range(1000) ORDER BY value DESC").await?;
//!     let batches = pool.run(query.collect()).await?;
//!
//!     assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1000);
//!     Ok(())
//! }
//! ```

mod account;
mod book;
mod charges;
mod consumer;
#[cfg(feature = "plan")]
mod plan;
mod pool;
mod stream;
mod tasks;

pub use self::pool::BudgetPool;
pub use self::tasks::BudgetTracer;
