"""Logs: JSON lines in production, readable on a terminal, and never a word of a note.

Libraries' exceptions and log messages may quote their input, so only where they came from is printed.
"""

import logging
import re
import sys
import threading
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import structlog
from structlog.typing import EventDict

from afternote.errors import AfternoteError

LogFormat = Literal["auto", "json", "text"]

# These are given nothing but task names, so their message templates (never the arguments) are safe.
_QUOTABLE = ("celery.", "kombu.", "multiprocessing")
_WARNING = re.compile(r"([^/]+?:\d+): (\w+): ")

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure(level: str = "info", style: LogFormat = "auto") -> None:
    """Send our logs, libraries' logs, warnings and uncaught exceptions to standard error."""
    readable = sys.stderr.isatty() if style == "auto" else style == "text"
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_exception,
            structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
            if readable
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    logging.basicConfig(handlers=[_LibraryHandler(logging.WARNING)], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda args: _uncaught(args.exc_type, args.exc_value, args.exc_traceback)
    sys.unraisablehook = lambda args: _uncaught(args.exc_type, args.exc_value, args.exc_traceback)


def cause_of(error: BaseException) -> str:
    """The text that is safe to log or store: our own errors' message, or else only the exception's type."""
    return str(error) if isinstance(error, AfternoteError) else f"internal error ({type(error).__name__})"


def _describe_exception(_logger: Any, _method: str, event: EventDict) -> EventDict:
    error = event.pop("exc_info", None)
    if error is True:
        error = sys.exception()
    elif isinstance(error, tuple):
        error = error[1]
    if isinstance(error, BaseException):
        event["error"] = cause_of(error)
        if not isinstance(error, AfternoteError):
            frames = traceback.walk_tb(error.__traceback__)
            event["where"] = [f"{Path(f.f_code.co_filename).name}:{line} {f.f_code.co_name}" for f, line in frames][-8:]
    return event


def _uncaught(_kind: type[BaseException], error: BaseException | None, _trace: TracebackType | None) -> None:
    if not isinstance(error, KeyboardInterrupt | SystemExit):
        log.error("uncaught exception", exc_info=error)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "py.warnings" and (warning := _WARNING.search(record.getMessage())):
            log.warning("a library gave a warning", origin=warning[1], category=warning[2])
            return
        quotable = record.name.startswith(_QUOTABLE) and isinstance(record.msg, str) and record.args
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(
            str(record.msg).strip().partition("\n")[0] if quotable else "a library logged a message, which is withheld",
            logger=record.name,
            origin=f"{record.filename}:{record.lineno} {record.funcName}",
            exc_info=record.exc_info,
        )
