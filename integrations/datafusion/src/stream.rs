//! A stream of batches that are made in a query's budget.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use datafusion_common::Result;
use datafusion_common::arrow::array::RecordBatch;
use datafusion_common::arrow::datatypes::SchemaRef;
use datafusion_execution::{RecordBatchStream, SendableRecordBatchStream};
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt, try_unfold};

use crate::tasks::Query;

pub(crate) fn within(
    query: Arc<Query>,
    batches: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    let schema = batches.schema();
    let batches = try_unfold((query, batches), |(query, mut batches)| async {
        let batch = query.run(batches.try_next()).await?;
        Ok(batch.map(|batch| (batch, (query, batches))))
    });
    Box::pin(WithSchema { schema, batches: batches.boxed() })
}

/// A stream of batches with its schema. DataFusion's own adapter for this is in
/// `datafusion-physical-plan`, which is a far larger dependency.
struct WithSchema {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Stream for WithSchema {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl RecordBatchStream for WithSchema {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
