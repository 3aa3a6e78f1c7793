//! From a pipeline's definition to what its checkpoints hold.

use swiftwater_engine::{FlowContext, Result, SinkTerms};

use super::{Flow, Pipeline};
use crate::stack::on_large_stack;
use crate::state::SavedState;
use crate::unknown::unknown_name;

impl Pipeline {
    /// Reads every flow's last committed checkpoint. Asks no source or sink, takes no lock and changes nothing, so the
    /// flows may be running, here or in another process.
    pub async fn state(&self) -> Result<SavedState> {
        self.state_of(&self.flows).await
    }

    /// The same for one flow.
    pub async fn flow_state(&self, name: &str) -> Result<SavedState> {
        self.state_of(std::slice::from_ref(self.flow_named(name)?)).await
    }

    pub(super) fn flow_named(&self, name: &str) -> Result<&Flow> {
        self.flows.iter().find(|flow| flow.name == name).ok_or_else(|| unknown_name("flow", name, self.flow_names()))
    }

    async fn state_of(&self, flows: &[Flow]) -> Result<SavedState> {
        let mut state = SavedState::default();
        for flow in flows {
            self.add_state(flow, &mut state).await.map_err(|error| flow.blame(error))?;
        }
        Ok(state)
    }

    async fn add_state(&self, flow: &Flow, state: &mut SavedState) -> Result<()> {
        // What is saved does not depend on the sink, whose real terms only its server knows.
        let query = self.query(flow).await?;
        let (stage, _) = on_large_stack(|| query.into_stage(&SinkTerms::default()))?;
        let folder = self.checkpoint_folder(flow)?;
        state.add(FlowContext::new(&self.name, &flow.name), folder, &stage).await
    }
}
