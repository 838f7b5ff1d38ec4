//! Sends SQL to the cluster.

use ballista::prelude::SessionContextExt;
use datafusion::arrow::csv::WriterBuilder;
use datafusion::prelude::SessionContext;

use crate::{HOST, Outcome};

#[derive(clap::Args)]
pub struct Options {
    /// Without this, the statements run in this process.
    #[arg(long)]
    scheduler_port: Option<u16>,
    statements: Vec<String>,
}

pub async fn run(options: Options) -> Outcome {
    let session = match options.scheduler_port {
        Some(port) => SessionContext::remote(&format!("df://{HOST}:{port}")).await?,
        None => SessionContext::new(),
    };
    let mut answer = Vec::new();
    for statement in &options.statements {
        answer = session.sql(statement).await?.collect().await?;
    }
    let mut writer = WriterBuilder::new().with_header(false).build(std::io::stdout());
    Ok(answer.iter().try_for_each(|batch| writer.write(batch))?)
}
