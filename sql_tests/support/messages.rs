//! What the library logs, for a test that has its process to itself.

use parking_lot::Mutex;

struct Messages(Mutex<Vec<String>>);

static MESSAGES: Messages = Messages(Mutex::new(Vec::new()));

impl log::Log for Messages {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().push(record.args().to_string());
    }

    fn flush(&self) {}
}

pub fn record() {
    log::set_logger(&MESSAGES).unwrap();
    log::set_max_level(log::LevelFilter::Info);
}

/// How many messages have had these `words`.
pub fn count(words: &str) -> usize {
    MESSAGES.0.lock().iter().filter(|message| message.contains(words)).count()
}
