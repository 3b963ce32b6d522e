"""`irwhy --try`: edits a program, and keeps the edits that a run shows to work.

    Draft -- runner --> Run -- edits/ --> Edit -- search --> Draft, with the edit -- runner --> ...

A draft is the user's files with some edits made, in memory. The runner shows it to the program in
place of the real files, behind a shield that holds back what the program writes. The probe reports
from inside, irwhy reads the trace, and the two make a run. Each finding of a run is offered to the
planners in edits/. irwhy starts all this, and tells the outcome.

It needs only the standard library, so that it works in whatever Python the user's program has.
"""
