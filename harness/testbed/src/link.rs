//! The controller's end of the way to an agent.

use std::io;
use std::time::Duration;

use rocecheck_core::evidence::Evidence;
use rocecheck_core::lab::Lab;
use rocecheck_core::plan::Plan;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::protocol::{self, GREETING, Reply, Request};

/// Why a request got no useful answer.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("interrupted")]
    Cancelled,
    #[error("no answer")]
    Silent,
    #[error("{0}")]
    Closed(#[from] io::Error),
    /// The agent is well, and says what went wrong.
    #[error("{0}")]
    Refused(String),
}

/// A byte stream to an agent. After any error but [`LinkError::Refused`] it is out of step.
pub struct Link<W, R> {
    pub input: W,
    pub output: R,
    /// How long to wait for each answer.
    pub timeout: Duration,
    pub cancel: CancellationToken,
}

async fn guarded<T>(
    timeout: Duration,
    cancel: &CancellationToken,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, LinkError> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(LinkError::Cancelled),
        result = tokio::time::timeout(timeout, work) => Ok(result.map_err(|_| LinkError::Silent)??),
    }
}

impl<W: AsyncWrite + Unpin, R: AsyncRead + Unpin> Link<W, R> {
    /// Waits for the agent to speak.
    pub async fn await_greeting(&mut self) -> Result<(), LinkError> {
        let mut heard = [0; GREETING.len()];
        guarded(self.timeout, &self.cancel, self.output.read_exact(&mut heard)).await?;
        if heard != GREETING {
            return Err(io::Error::other("the agent's greeting is wrong").into());
        }
        Ok(())
    }

    /// Sends a message and waits for its reply.
    pub async fn ask(&mut self, request: &impl Serialize) -> Result<Reply, LinkError> {
        let exchange = async {
            self.input.write_all(&protocol::encode(request)?).await?;
            self.input.flush().await?;
            let mut header = [0; 4];
            self.output.read_exact(&mut header).await?;
            let mut body = vec![0; protocol::length(header)?];
            self.output.read_exact(&mut body).await?;
            protocol::decode(&body)
        };
        match guarded(self.timeout, &self.cancel, exchange).await? {
            Reply::Failed(problem) => Err(LinkError::Refused(problem)),
            reply => Ok(reply),
        }
    }

    /// Runs `plan` on an agent that holds every port of `lab`.
    pub async fn run(&mut self, lab: &Lab, plan: &Plan, seed: u64) -> Result<Evidence, LinkError> {
        let out_of_step = || LinkError::from(io::Error::other("the agent sent an unexpected reply"));
        let prepare = Request::Prepare { ports: lab.ports.clone(), plan: plan.clone(), seed };
        let Reply::Prepared { endpoints, listeners } = self.ask(&prepare).await? else {
            return Err(out_of_step());
        };
        let connections = protocol::connections(lab, plan, &endpoints).ok_or_else(|| {
            LinkError::Refused("the plan names a port or a phantom peer that the lab lacks".into())
        })?;
        self.ask(&Request::Connect { connections, listeners }).await?;
        match self.ask(&Request::Start).await? {
            Reply::Finished(evidence) => Ok(*evidence),
            _ => Err(out_of_step()),
        }
    }
}
