//! Records a running engine as a replay log.

use std::io::{self, Write};
use std::sync::{Arc, Weak};

use super::EngineState;
use super::handle::Achievements;
use super::runner::Engine;
use crate::journal::{LogWriter, Recorder};
use crate::persist::LogScope;
use crate::util::{Problem, Reporter, opaque_debug};

/// A replay log being written. Dropping it ends the recording. See [`Achievements::record`].
#[must_use = "dropping this ends the recording at once"]
pub struct Recording {
    engine: Weak<Engine>,
    writer: Arc<LogWriter>,
    reporter: Reporter,
}

impl Achievements {
    /// Writes every later input of the engine to `log`: events, calls, the results of conditions,
    /// and clock readings. [Replaying](crate::tools::Replay) it gives the same state.
    ///
    /// Progress so far is the log's first line. Writes are buffered, and happen where callbacks
    /// do. An engine makes one recording at a time, so this ends any earlier one.
    pub fn record(&self, log: impl Write + Send + 'static) -> Recording {
        let (engine, writer) = (self.engine(), Arc::new(LogWriter::new(log)));
        (engine.vtable.flush_batch)(&engine.store);
        // Events carry their payloads before the log begins. The flag is set again in case an
        // earlier recording has ended in between.
        engine.update_handler(|settings| settings.is_recording = true);
        engine.update_handler(|settings| {
            settings.is_recording = true;
            engine.store.modify(|state| {
                let EngineState { reducer, autosave, .. } = state;
                let first_effect = reducer.effects().len();
                let (recorder, priority) = Recorder::begin(Arc::clone(&writer), reducer);
                if let Some(autosave) = autosave {
                    autosave.record_action(LogScope::Delta, first_effect, priority, reducer);
                }
                state.recorder.replace(recorder)
            })
        });
        Recording {
            engine: Arc::downgrade(engine),
            writer,
            reporter: engine.store.reporter.clone(),
        }
    }
}

impl Recording {
    /// Ends the recording and flushes the log.
    ///
    /// # Errors
    ///
    /// Fails if a write failed, or if an event is missing because its payload is not JSON.
    pub fn finish(self) -> io::Result<()> {
        self.stop()
    }

    fn stop(&self) -> io::Result<()> {
        if let Some(engine) = self.engine.upgrade() {
            engine.update_handler(|settings| {
                engine.store.modify(|state| {
                    state.recorder.take_if(|recorder| Arc::ptr_eq(&recorder.writer, &self.writer));
                    settings.is_recording = state.recorder.is_some();
                });
            });
        }
        self.writer.finish()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            let error = format!("the recording is incomplete: {error}");
            self.reporter.report(Problem::Integration(error.into()));
        }
    }
}

opaque_debug!(Recording);
