"""The station's web server. It answers only this machine, and only those who have the token."""

import logging
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import flask
import waitress

from ...errors import FocusError
from .session import SavedElsewhere, Session

MAX_REQUEST_BYTES = 8 * 2**20
PAGE = Path(__file__).with_name('page')
# Any port will do, since an SSH tunnel may change it. Another name could be a web site's.
_HOST_NAMES = ('127.0.0.1', 'localhost')
# Not the system's own table, which on Windows can call JavaScript plain text.
_TYPES = {'.js': 'text/javascript', '.css': 'text/css'}
_HEADERS = {
    'Content-Security-Policy': "default-src 'self'; img-src data:; frame-ancestors 'none'",
    'Cache-Control': 'no-store',
    'Cross-Origin-Resource-Policy': 'same-origin',
    'Referrer-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
}


def create_app(session: Session, token: str) -> flask.Flask:
    """`/?token=TOKEN` gives the page, and everything that it asks for lies under `/TOKEN/`."""
    app = flask.Flask(__name__, static_folder=None, template_folder=PAGE)
    app.config['MAX_CONTENT_LENGTH'] = MAX_REQUEST_BYTES
    request = flask.request
    say_once = cache(partial(print, file=sys.stderr))

    @app.before_request
    def admit() -> None:
        host = request.headers.get('Host', '')
        given = request.path.split('/')[1] or request.args.get('token', '')
        # Browsers name the origin of every request that writes.
        origin = request.headers.get('Origin', f'http://{host}' if request.method == 'GET' else '')
        if not (
            host.partition(':')[0] in _HOST_NAMES
            and origin == f'http://{host}'
            and secrets.compare_digest(given.encode(), token.encode())
        ):
            flask.abort(403, 'Open the whole address that `focus gaze record` printed.')
        if (request.view_args or {}).get('number', 0) >= len(session):
            flask.abort(404)

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(FocusError)
    @app.errorhandler(OSError)
    def report(error: Exception) -> tuple[str, int]:
        say_once(f'error: {error}')  # not to the page, since it names a file
        return 'The terminal says why this failed.', 500

    @app.get('/')
    def page() -> str:
        return flask.render_template('index.html', token=token)

    @app.get(f'/{token}/page/<name>')
    def page_file(name: str) -> flask.Response:
        kind = _TYPES.get(Path(name).suffix) or flask.abort(404)
        return flask.send_from_directory(PAGE, name, mimetype=kind)

    app.get(f'/{token}/state')(session.state)

    @app.get(f'/{token}/images/<int:number>')
    def image(number: int) -> flask.Response:
        return flask.Response(session.pixels(number), mimetype='application/octet-stream')

    @app.post(f'/{token}/readings/<int:number>')
    def save(number: int) -> dict[str, Any]:
        with _refusing_bad_requests():
            return session.save(number, request.get_json())

    if session.tracker:
        app.get(f'/{token}/tracker')(session.tracker.status)

        @app.post(f'/{token}/check')
        def check() -> dict[str, Any]:
            with _refusing_bad_requests():
                return session.check(request.get_json())

    return app


@contextmanager
def _refusing_bad_requests() -> Iterator[None]:
    try:
        yield
    except SavedElsewhere:
        flask.abort(409)
    except FocusError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        flask.abort(400)


def serve(session: Session, port: int, on_listening: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `on_listening` is given the address. Port 0 takes a free one."""
    token = secrets.token_hex(16)
    logging.getLogger('waitress.queue').setLevel(logging.ERROR)
    try:
        server = waitress.create_server(
            create_app(session, token),
            host='127.0.0.1',
            port=port,
            threads=8,
            max_request_body_size=MAX_REQUEST_BYTES,
            outbuf_overflow=2**30,  # or pixels would pass through a temporary file
        )
    except (OSError, ValueError) as error:
        raise FocusError(f'Port {port} cannot be used ({error}). Give another --port.') from error
    try:
        on_listening(f'http://127.0.0.1:{server.effective_port}/?token={token}')
        server.run()
    finally:
        server.close()
