"""nginx as an ingress."""

from harness import nginx


def in_front(port, tls, scheme, ports):
    """The configuration that docs/deployment.md gives."""
    servers = "".join(f"server 127.0.0.1:{port} fail_timeout=1s;" for port in ports)
    return nginx(port, f"""
        upstream specgate {{ {servers} keepalive 16; }}
        server {{
            listen 127.0.0.1:{port} ssl http2; ssl_certificate {tls[0]}; ssl_certificate_key {tls[1]};
            location /k8s/ {{
                proxy_pass {scheme}://specgate; proxy_buffering off; proxy_read_timeout 1d;
                proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;
            }}
        }}""")  # fmt: skip
