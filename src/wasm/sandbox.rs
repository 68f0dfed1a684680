//! The state of one call to a module, which is all that the module can touch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use kubewarden::{Host, HostError, MemberLimits, ObjectList, ObjectQuery};
use wasmtime::UpdateDeadline;

use crate::Runtime;
use crate::host_calls::{HostCall, HostCallError, HostReply};
use crate::memory_limits::InstanceLimiter;
use crate::rego::RegoInstance;
use crate::wapc::WapcMessages;

/// Twice the largest object, which a mutating module sends back.
pub(crate) const MAX_OUTPUT_BYTES: usize = 8 << 20;
const MAX_LOG_BYTES: usize = 2048;

pub(crate) type Store = wasmtime::Store<Sandbox>;
/// The module that has called a host function.
pub(crate) type Guest<'g> = wasmtime::Caller<'g, Sandbox>;

pub(crate) struct Sandbox {
    host: Arc<dyn Host>,
    pub limits: MemberLimits,
    /// The last host call that got no answer. It makes the member fail, whatever the module goes on to say.
    pub failed_host_call: Option<HostCallError>,
    pub arguments: &'static [&'static str],
    pub stdin: VecDeque<u8>,
    pub stdout: Vec<u8>,
    pub wapc: WapcMessages,
    pub rego: Option<RegoInstance>,
    limiter: InstanceLimiter,
}

impl Sandbox {
    pub(crate) fn new_store(runtime: &Runtime, host: &Arc<dyn Host>, limits: MemberLimits) -> Store {
        let sandbox = Self {
            limiter: InstanceLimiter::new(runtime.memory_limits, limits.is_tenant),
            host: host.clone(),
            limits,
            failed_host_call: None,
            arguments: &["policy.wasm"],
            stdin: VecDeque::new(),
            stdout: Vec::new(),
            wapc: WapcMessages::default(),
            rego: None,
        };
        let mut store = Store::new(&runtime.engine, sandbox);
        store.limiter(|sandbox| &mut sandbox.limiter);
        // The module is interrupted at each tick of the runtime's clock, and goes on only if it has time left.
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            store.data().limits.check_time()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    /// Runs `call`, and extends the deadline by the time that it took if the host does not count waiting.
    fn with_host<T>(&mut self, call: impl FnOnce(&dyn Host, &MemberLimits) -> T) -> T {
        let started = Instant::now();
        let answer = call(self.host.as_ref(), &self.limits);
        if !self.host.counts_waiting_time() {
            self.limits.deadline += started.elapsed();
        }
        answer
    }

    pub(crate) fn list_objects(&mut self, query: &ObjectQuery) -> Result<Arc<ObjectList>, HostError> {
        self.with_host(|host, limits| host.objects(query, limits))
    }

    /// An error stops the module, which has run out of time.
    pub(crate) fn host_call(&mut self, call: &HostCall) -> wasmtime::Result<HostReply> {
        self.limits.check_time()?;
        match self.with_host(|host, limits| call.answer(host, limits)) {
            Ok(reply) => Ok(reply),
            Err(error) => {
                let message = error.to_string();
                self.failed_host_call = Some(error);
                Ok(HostReply::Error(message))
            }
        }
    }
}

pub(crate) fn log(text: &[u8]) {
    let text = &text[..text.len().min(MAX_LOG_BYTES)];
    tracing::debug!(text = %String::from_utf8_lossy(text).trim_end(), "a module logged");
}
