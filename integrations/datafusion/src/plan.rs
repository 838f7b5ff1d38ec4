//! A plan node that checks the query's budget for each batch of a source.

use std::fmt;
use std::sync::Arc;

use datafusion_common::Result;
use datafusion_common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion_common::utils::take_function_args;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};

use crate::pool::BudgetPool;

impl BudgetPool {
    /// Makes an optimized `plan` check the budget for each batch that its sources produce.
    ///
    /// Otherwise a query is only checked when it declares memory or yields to tokio. An operator
    /// that does not declare what it keeps, such as a window, can read 128 batches in between.
    ///
    /// This needs the feature `plan`.
    ///
    /// # Errors
    /// Those of a node that does not let its children be replaced.
    pub fn guard(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            Ok(match node.children().is_empty() {
                true => {
                    Transformed::yes(Arc::new(BudgetExec { pool: self.clone(), input: node }) as _)
                }
                false => Transformed::no(node),
            })
        })
        .data()
    }
}

#[derive(Debug)]
struct BudgetExec {
    pool: BudgetPool,
    input: Arc<dyn ExecutionPlan>,
}

impl DisplayAs for BudgetExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: budget={}", self.name(), self.pool.budget().path())
    }
}

impl ExecutionPlan for BudgetExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { pool: self.pool.clone(), input }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(self.pool.stream(self.input.execute(partition, context)?))
    }
}
