"""Says how to install the module that an import could not find.

`tracebacks` adds the hint to the end of a traceback, and imports this module only then. A wrong
hint could make someone install a stranger's package, so a doubtful name gets no hint.
"""

import importlib.util
import itertools
import os
import re
import shlex
import shutil
import sys
import sysconfig
import traceback
from collections import deque
from collections.abc import Iterator

from IPython.core.getipython import get_ipython

# The distribution of each well-known module whose name differs from its distribution's.
_DISTRIBUTIONS = {
    "absl": "absl-py",
    "attr": "attrs",
    "barcode": "python-barcode",
    "bayes_opt": "bayesian-optimization",
    "binance": "python-binance",
    "Bio": "biopython",
    "bs4": "beautifulsoup4",
    "bson": "pymongo",
    "cairo": "pycairo",
    "camelot": "camelot-py",
    "cassandra": "cassandra-driver",
    "community": "python-louvain",
    "constraint": "python-constraint",
    "Crypto": "pycryptodome",
    "Cryptodome": "pycryptodomex",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "decouple": "python-decouple",
    "discord": "discord.py",
    "distutils": "setuptools",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "elftools": "pyelftools",
    "faiss": "faiss-cpu",
    "ffmpeg": "ffmpeg-python",
    "firecrawl": "firecrawl-py",
    "fitz": "pymupdf",
    "fpdf": "fpdf2",
    "frontmatter": "python-frontmatter",
    "gi": "pygobject",
    "git": "gitpython",
    "github": "pygithub",
    "gitlab": "python-gitlab",
    "googleapiclient": "google-api-python-client",
    "grpc": "grpcio",
    "haystack": "haystack-ai",
    "imblearn": "imbalanced-learn",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "kafka": "kafka-python",
    "ldap": "python-ldap",
    "magic": "python-magic",
    "markdown_it": "markdown-it-py",
    "mpl_toolkits": "matplotlib",
    "multipart": "python-multipart",
    "MySQLdb": "mysqlclient",
    "nacl": "pynacl",
    "newspaper": "newspaper3k",
    "nmap": "python-nmap",
    "odf": "odfpy",
    "OpenGL": "pyopengl",
    "OpenSSL": "pyopenssl",
    "osgeo": "gdal",
    "ot": "pot",
    "paho": "paho-mqtt",
    "pdfminer": "pdfminer.six",
    "PIL": "pillow",
    "pkg_resources": "'setuptools<81'",
    "pptx": "python-pptx",
    "progressbar": "progressbar2",
    "psycopg2": "psycopg2-binary",
    "pwn": "pwntools",
    "pylab": "matplotlib",
    "pypfopt": "pyportfolioopt",
    "pythonjsonlogger": "python-json-logger",
    "pywt": "pywavelets",
    "readability": "readability-lxml",
    "rest_framework": "djangorestframework",
    "serial": "pyserial",
    "shapefile": "pyshp",
    "skbio": "scikit-bio",
    "skfuzzy": "scikit-fuzzy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "skopt": "scikit-optimize",
    "sksurv": "scikit-survival",
    "slugify": "python-slugify",
    "snappy": "python-snappy",
    "socketio": "python-socketio",
    "socks": "pysocks",
    "speech_recognition": "speechrecognition",
    "sql": "jupysql",
    "stl": "numpy-stl",
    "tabula": "tabula-py",
    "talib": "ta-lib",
    "tavily": "tavily-python",
    "telegram": "python-telegram-bot",
    "umap": "umap-learn",
    "usb": "pyusb",
    "weaviate": "weaviate-client",
    "websocket": "websocket-client",
    "whisper": "openai-whisper",
    "whois": "python-whois",
    "wx": "wxpython",
    "Xlib": "python-xlib",
    "yaml": "pyyaml",
    "z3": "z3-solver",
    "zmq": "pyzmq",
}

# Unrelated distributions share these top-level packages, so only a longer name identifies one.
_NAMESPACES = {"azure", "backports", "google", "mysql", "ruamel", "snowflake", "zope"}
_NAMESPACE_DISTRIBUTIONS = {
    "azure.identity": "azure-identity",
    "azure.storage.blob": "azure-storage-blob",
    "google.auth": "google-auth",
    "google.cloud.bigquery": "google-cloud-bigquery",
    "google.cloud.storage": "google-cloud-storage",
    "google.genai": "google-genai",
    "google.generativeai": "google-generativeai",
    "google.oauth2": "google-auth",
    "google.protobuf": "protobuf",
    "mysql.connector": "mysql-connector-python",
    "ruamel.yaml": "ruamel.yaml",
    "snowflake.connector": "snowflake-connector-python",
    "zope.interface": "zope.interface",
}

# Modules of the standard library of Python 2, or of only some versions of Python 3.
_OTHER_STANDARD_MODULES = """
    BaseHTTPServer ConfigParser Cookie HTMLParser Queue SimpleHTTPServer SocketServer StringIO
    Tkinter aifc annotationlib asynchat asyncore audioop cPickle cStringIO cgi cgitb chunk commands
    compression cookielib crypt exceptions httplib imghdr imp lib2to3 mailcap md5 nis nntplib
    ossaudiodev pipes profiling sets smtpd sndhdr spwd sunau telnetlib thread tkFileDialog
    tkMessageBox tomllib urllib2 urlparse uu xdrlib xmlrpclib
"""

# The modules of pywin32, which cannot be installed on Linux.
_WINDOWS_MODULES = re.compile(r"win32.*|pythoncom|pywintypes")

# Names that people give to their own files.
_OWN_NAMES = re.compile(
    r"(my|your)(_.*|app|code|file|lib|module|package|pkg|project|script|utils?)"
    r"|tests?(_.*)?|.*_(helpers?|module|test|utils?)"
    r"|api|app|backend|common|config|constants|core|data|database|db|helpers?|lib|main|models?"
    r"|module|scripts?|server|settings|solution|src|tools|utilities|utils?"
)

# How many directory entries the search for a user's own module may look at.
_MAX_ENTRIES = 5000
_SKIPPED_DIRECTORIES = {"__pycache__", "dist-packages", "node_modules", "site-packages"}


def for_error(error: BaseException) -> str | None:
    """Returns a line that says how to install the error's missing module, or None."""
    # pandas and others raise an ImportError of their own for a missing optional dependency.
    if not isinstance(error, ModuleNotFoundError) or error.name is None:
        cause = error.__cause__
        if not isinstance(cause, ModuleNotFoundError):
            return None
        error = cause
    if not re.fullmatch(r"[A-Za-z][\w.]*", error.name or "", re.ASCII):
        return None
    distribution = _find_distribution(str(error.name), traceback.extract_tb(error.__traceback__))
    if distribution is None:
        return None
    return f"To install it, run this in a cell: {_install_command()} {distribution}"


def _find_distribution(name: str, frames: traceback.StackSummary) -> str | None:
    """Returns what to install for a missing module, or None if installing would not help."""
    if name.partition(".")[0] in _NAMESPACES:
        return _find_in_namespace(name, frames)
    # With a dotted name, the top-level package was found. A name in sys.modules has been blocked.
    if "." in name or name in sys.modules or importlib.util.find_spec(name) is not None:
        return None
    if name in sys.stdlib_module_names or name in _OTHER_STANDARD_MODULES.split():
        return None
    if _WINDOWS_MODULES.fullmatch(name):
        return None
    if _OWN_NAMES.fullmatch(name) or _is_users_module(name, frames):
        return None
    return _DISTRIBUTIONS.get(name, name.replace("_", "-"))


def _find_in_namespace(name: str, frames: traceback.StackSummary) -> str | None:
    """Returns the distribution that the failed import statement asks for, if it is a known one."""
    statement = next((frame.line for frame in reversed(frames) if frame.line), "")
    statement = re.sub(r"\s+import\s+\(?", ".", statement)
    for module, distribution in _NAMESPACE_DISTRIBUTIONS.items():
        if f"{module}.".startswith(f"{name}.") and re.search(rf"\b{module}\b", statement):
            return distribution
    return None


def _is_users_module(name: str, frames: traceback.StackSummary) -> bool:
    """Returns whether a file or a package of that name, in any case, is near the user's code."""
    roots = [os.getcwd(), get_ipython().starting_dir]
    roots += [
        os.path.dirname(frame.filename)
        for frame in frames
        if os.path.isabs(frame.filename)
        and not frame.filename.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib"))
        and "cellrun_kernel" not in frame.filename
        and "-packages/" not in frame.filename
    ]
    name = name.lower()
    for root in dict.fromkeys(roots):
        if os.path.isfile(os.path.join(root, os.pardir, f"{name}.py")):
            return True
        for path in itertools.islice(_paths_below(root), _MAX_ENTRIES):
            directory, file_name = os.path.split(path.lower())
            stem, extension = os.path.splitext(file_name)
            if extension in (".py", ".ipynb", ".pyx") and name in (
                stem,
                os.path.basename(directory),
            ):
                return True
    return False


def _paths_below(root: str) -> Iterator[str]:
    """Yields the paths below a directory, nearest first, without those of installed packages."""
    pending = deque([root])
    while pending:
        try:
            with os.scandir(pending.popleft()) as entries:
                for entry in entries:
                    yield entry.path
                    is_skipped = entry.name.startswith(".") or entry.name in _SKIPPED_DIRECTORIES
                    if not is_skipped and entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except OSError:
            continue


def _install_command() -> str:
    """Returns the command that installs into this kernel's environment, without the package."""
    marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    is_system_python = sys.prefix == sys.base_prefix and os.path.exists(marker)
    if importlib.util.find_spec("pip") is not None:
        return "%pip install --user --break-system-packages" if is_system_python else "%pip install"
    if importlib.util.find_spec("uv") is not None or shutil.which("uv") is not None:
        return "%uv pip install --break-system-packages" if is_system_python else "%uv pip install"
    python = shlex.quote(sys.executable)
    return f"!{python} -m ensurepip && {python} -m pip install"
