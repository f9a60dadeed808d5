//! The interactive shell, on a pseudoterminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::Child;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::Shell;

struct Terminal {
    keys: File,
    screen: Receiver<String>,
    /// What has been shown since the last text that was expected.
    unread: String,
    child: Child,
}

impl Terminal {
    fn open(shell: &Shell) -> Terminal {
        let (mut ours, mut theirs) = (0, 0);
        let mut size = libc::winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let status =
            unsafe { libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), &raw mut size) };
        assert_eq!(status, 0);
        let [keys, theirs] = [ours, theirs].map(|it| unsafe { File::from_raw_fd(it) });
        let end = || theirs.try_clone().unwrap();
        let mut command = shell.command(&["-q", "--format=csv"]);
        command.env("TERM", "xterm").env("HOME", shell.0.path());
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let (mut output, (sender, screen)) = (keys.try_clone().unwrap(), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                let _ = sender.send(String::from_utf8_lossy(&bytes[..length]).into_owned());
            }
        });
        let mut terminal = Terminal { keys, screen, unread: String::new(), child };
        terminal.expect("sortie> ");
        terminal
    }

    fn expect(&mut self, text: &str) {
        while !self.unread.contains(text) {
            let shown = self.screen.recv_timeout(Duration::from_secs(60));
            self.unread += &shown.unwrap_or_else(|_| panic!("no {text:?} in {:?}", self.unread));
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_string();
    }

    /// Types `keys`, and waits for the `answer` and the next prompt.
    fn ask(&mut self, keys: &str, answer: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self.expect(&answer.replace('\n', "\r\n"));
        self.expect("sortie> ");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn the_shell_completes_words_and_describes_tables() {
    let shell = Shell::new();
    shell.write("fares.csv", "Passengers,tip amount\n3,2.5\n");
    let mut terminal = Terminal::open(&shell);
    terminal.ask("CREATE TABLE journeys AS SELECT 7 AS distance; SELECT 1 AS one;\r", "one\n1\n");
    terminal.ask("selec\t dis\t FROM jo\t;\r", "distance\n7\n");
    terminal.ask("SELECT 1 AS one FROM 'fa\t' WHERE pa\t = 3 AND ti\t > 2;\r", "one\n1\n");
    terminal.ask("\\d\r", "name,type\njourneys,BASE TABLE\n");
    terminal.ask("\\d journeys\r", "distance,Int64,NO\n");
    terminal.ask("\\d 't.parquet'\r", "s,Utf8View,YES\n");
    terminal.ask("\\d nothing\r", "there is no table or file 'nothing'");
    terminal.ask("SELECT * FROM '/dev/stdin';\r", "it is a terminal");
}
