groups:
  - name: machines
    rules:
      - alert: MachineDown
        expr: max by (machine) (up{job=~"node-exporter|kubelet"}) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.machine }} does not answer. Its tasks will run again elsewhere."
          fix: Check its power and its network. It joins the cluster again by itself.

      - alert: KubeletDown
        expr: >-
          max by (machine) (up{job="kubelet"}) == 0
          and on (machine) up{job="node-exporter"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.machine }} is up, but its kubelet does not answer."
          fix: Read `journalctl -u kubelet` there, and run `paictl cluster k8s-bootup` to repair it.

      - alert: NodeExporterDown
        # Not when the service is off everywhere, which is the admin's choice.
        expr: >-
          max by (machine) (up{job="node-exporter"}) == 0
          and on (machine) up{job="kubelet"} == 1
          and on () max(up{job="node-exporter"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            node-exporter does not answer on {{ $labels.machine }}, so nothing watches its disks
            and cards.
          fix: Run `paictl service start -n node-exporter`, which repairs it or says why not.

  - name: disks
    rules:
      - alert: DiskFilling
        expr: >-
          (pai_disk_ratio > 0.8 or pai_disk_ratio > 0.6 and predict_linear(pai_disk_ratio[1h], 4 * 3600) > 1)
          unless pai_disk_ratio > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.machine }} is filling up:
            {{ $value | humanizePercentage }} is used.
          fix: &free-space >-
            Free some space. `sudo du -xhd2 {{ $labels.mountpoint }} | sort -h` shows what takes it.

      - alert: DiskFull
        expr: pai_disk_ratio > 0.9
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.machine }} is nearly full:
            {{ $value | humanizePercentage }} is used.
          fix: *free-space

      - alert: DiskFailing
        # One that has always been so was mounted that way, or is closed to node-exporter.
        expr: >-
          max by (machine, mountpoint) (node_filesystem_readonly == 1 or node_filesystem_device_error == 1)
          and on (machine, mountpoint)
          (last_over_time(pai_disk_ratio[15m]) or last_over_time(ALERTS{alertname="DiskFailing"}[1h]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.machine }} has turned read-only or gives errors,
            as when its disk fails.
          fix: Read `sudo dmesg` there. Copy what matters, and check or replace the disk.

      - alert: DiskFailing
        expr: >-
          max by (machine, device) (node_md_disks_required)
          > max by (machine, device) (node_md_disks{state="active"})
        for: 1m
        labels: {severity: critical, part: raid}
        annotations:
          summary: The RAID {{ $labels.device }} on {{ $labels.machine }} has lost a disk.
          fix: Replace the disk that `sudo mdadm --detail /dev/{{ $labels.device }}` names.

  - name: cards
    rules:
      - alert: GpuFaulty
        expr: >-
          max by (machine, index, uuid, fault) (device_plugin_gpu_fault)
          and on (machine) pai_device_plugin_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Card {{ $labels.index }} of {{ $labels.machine }} takes no jobs. {{ $labels.fault }}"
          fix: >-
            Run `nvidia-smi` and `sudo dmesg | grep Xid` there. Drain the machine and restart it,
            and replace the card if the fault returns.

      - alert: GpuHot
        expr: max by (machine, index, uuid) (pai_gpu_temperature_celsius) >= 90
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Card {{ $labels.index }} of {{ $labels.machine }} is at {{ $value }} °C, and slows down.
          fix: Check its fan, the machine's airflow and the room's cooling.

  - name: platform
    rules:
      - alert: CertificateEnding
        expr: >-
          (max by (certificate) (last_over_time(pai_certificate_end_timestamp_seconds{certificate="kubernetes"}[1h]))
          - time()) / 86400 < 30
        labels: {severity: warning, certificate: kubernetes}
        annotations:
          summary: >-
            Kubernetes' certificates have {{ $value | printf "%.0f" }} days left. Without them the
            cluster stops.
          fix: >-
            Run `paictl cluster certs renew`.

      - alert: CertificateEnding
        expr: >-
          (max by (certificate) (last_over_time(pai_certificate_end_timestamp_seconds{certificate="gateway"}[1h]))
          - time()) / 86400 < 30
        labels: {severity: warning, certificate: gateway}
        annotations:
          summary: >-
            The gateway's certificate has {{ $value | printf "%.0f" }} days left. Without it browsers
            and `pai` refuse to connect.
          fix: Replace the files under `tls` if they are your own, and run `paictl service refresh`.

      - alert: EndToEndTestFailed
        expr: max(pai_end_to_end_test_passed) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The end-to-end test has failed, so users' jobs may fail too.
          fix: "`paictl service status` shows the reason. The test tries again within five minutes."

      - alert: EndToEndTestMissing
        # A run may wait ten minutes for its job.
        expr: >-
          time() - max(pai_end_to_end_test_timestamp_seconds)
          > max(pai_end_to_end_test_interval_seconds) + 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The end-to-end test has given no result for {{ $value | humanizeDuration }}.
          fix: >-
            Run `paictl service start -n end-to-end-test`, or delete that service if you do not
            want it.

      - alert: BackupFailed
        # By then it has been tried four times.
        expr: max(pai_backup_passed) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The scheduled backup has failed.
          fix: "`paictl service status` shows the reason. It is tried again within an hour."

      - alert: BackupOverdue
        expr: >-
          time() - max(pai_backup_timestamp_seconds) > 2 * max(pai_backup_interval_seconds) + 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No backup has succeeded for {{ $value | humanizeDuration }}.
          fix: >-
            Read `paictl service status`, and run `paictl service start -n backup`. Delete that
            service if you do not want it.

      - alert: RestServerDown
        expr: max(up{job="rest-server"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The REST server does not answer, so nobody can sign in or submit a job.
          fix: Run `paictl service start -n rest-server`, which starts it or says why not.

      - alert: DatabaseDown
        expr: max(pai_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database does not answer, so no job can start or end.
          fix: Run `paictl service start -n postgresql`, which starts it or says why not.

      - alert: AlertsNotSent
        expr: >-
          sum(increase(alertmanager_notifications_failed_total[15m])) > 0
          or max(up{job="alert-manager"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Alerts do not reach the mail server or the webhook.
          fix: "`paictl service logs -n alert-manager` shows why."
