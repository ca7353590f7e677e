//! How a command asks the recorder for its status, which the recorder leaves in the folder.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::Control;

#[repr(C)]
pub(crate) struct Questions {
    asked: AtomicU64,
    answered: AtomicU64,
}

impl Control {
    /// Gives the question's number.
    pub fn ask(&self) -> u64 {
        let question = self.questions.asked.fetch_add(1, SeqCst).wrapping_add(1);
        self.wake_recorder();
        question
    }

    /// The latest, if it has no answer yet.
    pub fn open_question(&self) -> Option<u64> {
        Some(self.questions.asked.load(SeqCst)).filter(|&question| !self.is_answered(question))
    }

    /// It answers the earlier ones too.
    pub fn mark_answered(&self, question: u64) {
        self.questions.answered.store(question, SeqCst);
    }

    pub fn is_answered(&self, question: u64) -> bool {
        self.questions.answered.load(SeqCst) >= question
    }
}
