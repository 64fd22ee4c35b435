"""Puts an exception into the words that a rejected record keeps."""

OWN_FOLDER = "/plugin"


class NativeCodeError(ModuleNotFoundError):
    """A module is missing, since it is machine code."""

    def __init__(self, name: str) -> None:
        package = name.partition(".")[0]
        message = f"{package} needs native code ({name}), which cannot run in WebAssembly"
        super().__init__(message, name=name)


def place(file: str, line: int | None) -> str:
    return f" ({file.removeprefix(OWN_FOLDER + '/')}:{line})"


def reason(error: BaseException, where: str = "") -> str:
    """Its type and message, and the innermost line of the author's own that it came through."""
    trace = error.__traceback__
    while trace:
        if (file := trace.tb_frame.f_code.co_filename).startswith(OWN_FOLDER):
            where = place(file, trace.tb_lineno)
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(OWN_FOLDER):
        return f"{type(error).__name__}: {error.msg}{place(error.filename or '', error.lineno)}"
    if isinstance(error, ImportError) and (native := native_cause(error)):
        return f"{native}{where}"
    try:
        message = str(error)
    except Exception:
        message = ""
    words = f"{type(error).__name__}: {message}" if message else type(error).__name__
    # The host shortens it, once it has hidden any secret.
    return (words + where).encode(errors="replace").decode()


def native_cause(error: BaseException | None) -> NativeCodeError | None:
    """Packages wrap it in pages of advice that does not apply."""
    for _ in range(10):
        if error is None or isinstance(error, NativeCodeError):
            return error
        error = error.__cause__ or error.__context__
    return None
