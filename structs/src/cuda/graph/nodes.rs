//! Graphs, their launches, and the nodes that signal external semaphores.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Zeroable;
use parking_lot::Mutex;
use pointer_core::extend::report;
use pointer_core::{PointerType, Result};

use super::semaphore::Signals;
use crate::checks::invalid;
use crate::cuda::context::captures::beside_captures;
use crate::cuda::context::device::Device;
use crate::cuda::stream::handle::Stream;
use crate::cuda::stream::recording::Kept;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// Work that is described once and launched many times.
///
/// [`capture`](Self::capture) makes one of copies, fills, launches and allocations. The generated
/// functions can add other nodes through [`as_raw`](Self::as_raw).
pub struct Graph(Arc<GraphState>);

/// Shared by a graph and its executable graphs. The driver identifies an executable graph's nodes
/// by their handles in the original graph, so the original has to stay alive.
struct GraphState {
    /// Unique in the process. A `GraphNode` names its graph by this number.
    number: u64,
    device: Device,
    raw: RawHandle,
    /// The parameters of each signal node. The lock also serialises the driver's calls on the
    /// graph, which are not thread-safe.
    nodes: Mutex<Vec<Arc<Signals>>>,
    kept: Kept,
}

/// A node of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphNode {
    graph: u64,
    index: usize,
    raw: RawHandle,
}

/// A [`Graph`] made ready to launch. Later changes to the graph do not reach it.
pub struct GraphExec {
    graph: Arc<GraphState>,
    raw: RawHandle,
    nodes: Vec<Arc<Signals>>,
}

impl Graph {
    /// An empty graph.
    pub fn new(device: &Device) -> Result<Self> {
        let _entered = device.enter()?;
        // SAFETY: the out-parameter is valid.
        let raw = RawHandle::created(|raw| unsafe { cuGraphCreate(raw, 0) })?;
        // SAFETY: the graph is new, and has no nodes.
        Ok(unsafe { Self::owning(*device, raw, Kept::default()) })
    }

    /// # Safety
    /// Nothing else destroys `raw`, and `kept` has all the memory and libraries that the graph's
    /// nodes use.
    pub(super) unsafe fn owning(device: Device, raw: RawHandle, kept: Kept) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Relaxed);
        Self(Arc::new(GraphState { number, device, raw, nodes: Mutex::default(), kept }))
    }

    /// Adds a node that signals semaphores after `dependencies` have run. The arrays are copied,
    /// and the semaphores are kept for as long as the node has them.
    ///
    /// # Errors
    /// If an array is null, released or shorter than the count, an entry is not a live
    /// [imported](Device::import_timeline_semaphore) semaphore, or a flag or reserved word is set.
    #[doc(
        alias = "cuGraphAddExternalSemaphoresSignalNode",
        alias = "cudaGraphAddExternalSemaphoresSignalNode"
    )]
    pub fn add_signal_node(
        &mut self,
        dependencies: &[GraphNode],
        params: &cudaExternalSemaphoreSignalNodeParams,
    ) -> Result<GraphNode> {
        let graph = &self.0;
        let before = dependencies.iter().map(|node| Ok(graph.raw_node(node)?.cast_const()));
        let (before, signals) =
            (before.collect::<Result<Vec<_>>>()?, Signals::checked(params, graph.device)?);
        let (_entered, mut nodes) = (graph.device.enter()?, graph.nodes.lock());
        // SAFETY: the graph and the nodes are live and locked, and the parameters were checked.
        let raw = RawHandle::created(|raw| unsafe {
            cuGraphAddExternalSemaphoresSignalNode(
                raw,
                graph.raw.get(),
                &*before,
                before.len(),
                &[signals.as_params()],
            )
        })?;
        nodes.push(Arc::new(signals));
        Ok(GraphNode { graph: graph.number, index: nodes.len() - 1, raw })
    }

    /// A copy of the parameters that the driver has for a node.
    #[doc(alias = "cuGraphExternalSemaphoresSignalNodeGetParams")]
    #[track_caller]
    pub fn signal_params(&self, node: &GraphNode) -> Result<cudaExternalSemaphoreSignalNodeParams> {
        let (raw, _entered) = (self.0.raw_node(node)?, self.0.device.enter()?);
        let mut params = <CUDA_EXT_SEM_SIGNAL_NODE_PARAMS as PointerType>::Element::zeroed();
        let nodes = self.0.nodes.lock();
        // SAFETY: the node is live and locked, and the out-parameter is valid.
        unsafe { cuGraphExternalSemaphoresSignalNodeGetParams(raw, &mut params)? };
        let signals = Arc::clone(&nodes[node.index]);
        drop(nodes);
        // SAFETY: the node owns the arrays, and only a call that takes `&mut self` moves them.
        unsafe { signals.copy_out(params) }
    }

    /// Replaces a node's parameters, with the checks of [`add_signal_node`](Self::add_signal_node).
    #[doc(alias = "cuGraphExternalSemaphoresSignalNodeSetParams")]
    pub fn set_signal_params(
        &mut self,
        node: &GraphNode,
        params: &cudaExternalSemaphoreSignalNodeParams,
    ) -> Result<()> {
        let (raw, signals) = (self.0.raw_node(node)?, Signals::checked(params, self.0.device)?);
        let (_entered, mut nodes) = (self.0.device.enter()?, self.0.nodes.lock());
        // SAFETY: the node is live and locked, and the parameters were checked.
        unsafe { cuGraphExternalSemaphoresSignalNodeSetParams(raw, &[signals.as_params()])? };
        nodes[node.index] = Arc::new(signals);
        Ok(())
    }

    /// Makes the graph, as it is now, ready to launch.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn instantiate(&self) -> Result<GraphExec> {
        let (_entered, nodes) = (self.0.device.enter()?, self.0.nodes.lock());
        let raw = RawHandle::created(|raw| {
            // SAFETY: the graph is live and locked, and the out-parameter is valid.
            beside_captures(|| unsafe { cuGraphInstantiateWithFlags(raw, self.0.raw.get(), 0) })
        })?;
        Ok(GraphExec { graph: Arc::clone(&self.0), raw, nodes: nodes.clone() })
    }

    /// The driver's handle, valid while this lives. The safe nodes must not be removed through it.
    pub fn as_raw(&self) -> CUgraph {
        CUgraph::from_address(self.0.raw.address())
    }
}

impl GraphNode {
    /// The driver's handle, valid while the graph lives.
    pub fn as_raw(&self) -> CUgraphNode {
        CUgraphNode::from_address(self.raw.address())
    }
}

impl GraphExec {
    /// Queues one run. The graph's memory is ordered and kept as for [`Stream::copy`].
    #[doc(alias = "cuGraphLaunch")]
    pub fn launch(&mut self, stream: &Stream) -> Result<()> {
        let (own, other) = (self.graph.device, stream.device());
        if own != other {
            return Err(invalid(format!(
                "the graph is of {own:?}, and the stream is on {other:?}"
            )));
        }
        stream.refuse_in_graph("launch a graph")?;
        let mut operands = self.graph.kept.operands()?;
        // SAFETY: the executable graph and the stream are live, and the graph keeps what its nodes
        // use. A semaphore or a library is destroyed only after the device is idle.
        stream.submit(&mut operands, || unsafe { cuGraphLaunch(self.raw.get(), stream.raw()) })
    }

    /// Replaces a node's parameters for later launches. The number of semaphores must stay.
    #[doc(alias = "cuGraphExecExternalSemaphoresSignalNodeSetParams")]
    pub fn set_signal_params(
        &mut self,
        node: &GraphNode,
        params: &cudaExternalSemaphoreSignalNodeParams,
    ) -> Result<()> {
        let (raw, signals) =
            (self.graph.raw_node(node)?, Signals::checked(params, self.graph.device)?);
        let held = self
            .nodes
            .get_mut(node.index)
            .ok_or_else(|| invalid("the node was added after instantiate"))?;
        if held.len() != signals.len() {
            let (old, new) = (held.len(), signals.len());
            return Err(invalid(format!(
                "numExtSems cannot change from {old} to {new} after instantiate"
            )));
        }
        let (_entered, _locked) = (self.graph.device.enter()?, self.graph.nodes.lock());
        // SAFETY: the executable graph and the node are live, and the parameters were checked.
        unsafe {
            cuGraphExecExternalSemaphoresSignalNodeSetParams(
                self.raw.get(),
                raw,
                &[signals.as_params()],
            )?
        };
        *held = Arc::new(signals);
        Ok(())
    }

    /// The driver's handle, valid while this lives.
    pub fn as_raw(&self) -> CUgraphExec {
        CUgraphExec::from_address(self.raw.address())
    }
}

impl GraphState {
    /// The driver's handle of `node`, or an error if the node belongs to another graph.
    fn raw_node(&self, node: &GraphNode) -> Result<*mut std::ffi::c_void> {
        (node.graph == self.number)
            .then(|| node.raw.get())
            .ok_or_else(|| invalid("the node belongs to another graph"))
    }
}

impl Drop for GraphState {
    fn drop(&mut self) {
        // SAFETY: nothing uses the graph or its nodes from here on.
        report(self.device.clean_up(|| unsafe { cuGraphDestroy(self.raw.get()) }));
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        // SAFETY: nothing uses the executable graph from here on, and the driver finishes a launch
        // that is still running.
        report(self.graph.device.clean_up(|| unsafe { cuGraphExecDestroy(self.raw.get()) }));
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", &self.0.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for GraphExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphExec").field("device", &self.graph.device).finish_non_exhaustive()
    }
}
