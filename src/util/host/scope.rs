//! Scoped threads that are kept when their work is done, so that a repeated job starts none.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};

use super::idle::Idle;
use crate::util::error::{Error, ErrorKind, Result};

/// A thread looks out for its next task for this long before it sleeps. The steps of a small job follow each other
/// more closely than that, and waking a thread can take longer than a step.
const WATCH: Duration = Duration::from_micros(200);

/// The stack costs only address space, unless the `laz` crate recurses on a damaged pointwise chunk.
const STACK: usize = 32 << 20;

/// The threads that have no task. Each ends when its sender is dropped.
pub(super) static IDLE_THREADS: Idle<Sender<Task>> = Idle::new();

pub(super) struct Task {
    work: Box<dyn FnOnce() + Send>,
    done: Sender<std::thread::Result<()>>,
}

/// Threads that may borrow whatever outlives `'a`.
pub(crate) struct Scope<'a> {
    busy: RefCell<Vec<Sender<Task>>>,
    done: Sender<std::thread::Result<()>>,
    /// It makes `'a` invariant, so that a task cannot borrow what the scope outlives.
    borrows: PhantomData<&'a mut &'a ()>,
}

/// Runs `work`, and then waits for every task that it has started. A panic in any of them goes on from here.
pub(crate) fn scope<'a, T>(work: impl FnOnce(&Scope<'a>) -> T) -> T {
    let (done, outcomes) = unbounded();
    let scope = Scope { busy: RefCell::default(), done, borrows: PhantomData };
    let made = catch_unwind(AssertUnwindSafe(|| work(&scope)));
    let threads = scope.busy.take();
    let panics = Vec::from_iter(threads.iter().filter_map(|_| receive(&outcomes)?.err()));
    threads.into_iter().for_each(|thread| IDLE_THREADS.put(thread));
    match (made, panics.into_iter().next()) {
        (Err(panic), _) | (_, Some(panic)) => resume_unwind(panic),
        (Ok(made), None) => made,
    }
}

impl<'a> Scope<'a> {
    /// Runs `work` on a thread that does nothing else meanwhile, or says why there is none.
    pub(crate) fn spawn(&self, work: impl FnOnce() + Send + 'a) -> Result<()> {
        let thread = IDLE_THREADS.take(|_| true).map_or_else(start_thread, Ok)?;
        let work: Box<dyn FnOnce() + Send + 'a> = Box::new(work);
        // SAFETY: `scope` does not return until the work has run and been dropped, and `'a` outlives that call.
        let work = unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + 'a>, Box<dyn FnOnce() + Send>>(work) };
        thread.send(Task { work, done: self.done.clone() }).expect("a thread outlives its sender");
        self.busy.borrow_mut().push(thread);
        Ok(())
    }
}

fn start_thread() -> Result<Sender<Task>> {
    let (sender, tasks) = unbounded();
    let serve = move || {
        while let Some(Task { work, done }) = receive(&tasks) {
            // The scope is still listening, since it waits for this.
            let _ = done.send(catch_unwind(AssertUnwindSafe(work)));
        }
    };
    match std::thread::Builder::new().name("gridfold".into()).stack_size(STACK).spawn(serve) {
        Ok(_) => Ok(sender),
        Err(cause) => {
            Err(Error::new(ErrorKind::Memory, "cannot start a thread").because(cause).help("use fewer threads"))
        }
    }
}

/// The next message, or `None` if there can be no more.
fn receive<T>(messages: &Receiver<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < WATCH {
        match messages.try_recv() {
            Err(TryRecvError::Empty) => std::hint::spin_loop(),
            message => return message.ok(),
        }
    }
    messages.recv().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_arrives_after_every_task_has_ended() {
        let mut has_ended = false;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            scope(|scope| {
                scope.spawn(|| resume_unwind(Box::new("on purpose"))).unwrap();
                let slowly = || {
                    std::thread::sleep(Duration::from_millis(20));
                    has_ended = true;
                };
                scope.spawn(slowly).unwrap();
            })
        }));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"on purpose"));
        assert!(has_ended);
    }
}
